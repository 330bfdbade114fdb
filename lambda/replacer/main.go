// The replacer is the Lambda function that gates launches and rolls groups.
package main

import "github.com/asg-drainer/asg-drainer/internal/app"

func main() { app.Start(app.Replacer) }
