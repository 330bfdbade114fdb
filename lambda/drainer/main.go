// The drainer is the Lambda function that drains a node before Auto Scaling terminates it.
package main

import "github.com/asg-drainer/asg-drainer/internal/app"

func main() { app.Start(app.Drainer) }
