package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// marked matches a comment such as <!-- sample: roll/plan -->, and the fenced block under it.
var marked = regexp.MustCompile("(?ms)^(<!-- sample: ([\\w-]+)/([\\w-]+) -->\n```\\w*\n).*?^```$")

// fillPages writes a scene's samples into their blocks. Each sample must have a block, and each block a sample.
func fillPages(scene string, samples map[string]string) error {
	top, topErr := filepath.Glob("docs/*.md")
	nested, nestedErr := filepath.Glob("docs/*/*.md")
	errs, unused := []error{topErr, nestedErr}, maps.Clone(samples)
	for _, path := range slices.Concat([]string{"README.md"}, top, nested) {
		page, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		filled := marked.ReplaceAllStringFunc(string(page), func(block string) string {
			parts := marked.FindStringSubmatch(block)
			opening, from, name := parts[1], parts[2], parts[3]
			if from != scene {
				return block
			}
			sample, recorded := samples[name]
			if !recorded {
				errs = append(errs, fmt.Errorf("%s has a block for %s, which was not recorded", path, name))
				return block
			}
			delete(unused, name)
			return opening + sample + "```"
		})
		if filled != string(page) {
			errs = append(errs, os.WriteFile(path, []byte(filled), 0o644))
		}
	}
	for name, sample := range unused {
		errs = append(errs, fmt.Errorf("no page has <!-- sample: %s/%s --> for this:\n%s", scene, name, sample))
	}
	return errors.Join(errs...)
}
