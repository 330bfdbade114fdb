// generate writes the generated files of the Terraform module, into the folder that it is given.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/asg-drainer/asg-drainer/internal/blueprint"
)

func main() {
	files, err := blueprint.Generated()
	if err != nil {
		log.Fatal(err)
	}
	for path, contents := range files {
		if err := os.WriteFile(filepath.Join(os.Args[1], path), contents, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
