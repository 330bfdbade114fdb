// package writes the files of a release into dist/. Run it in the checkout, with the version as its argument.
package main

import (
	"log"
	"os"

	"github.com/asg-drainer/asg-drainer/internal/release"
)

func main() {
	if err := release.Package(os.DirFS("."), os.Args[1], release.Platforms, "dist"); err != nil {
		log.Fatal(err)
	}
}
