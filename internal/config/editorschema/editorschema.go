// Package editorschema describes drainer.yaml as a JSON Schema, with which editors complete and check it.
//
// The keys come from the readers that parse the file, since the configuration's structs have neither its shape nor
// its limits. The schema knows only a value's usual spelling, and nothing of how keys depend on one another.
package editorschema

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/asg-drainer/asg-drainer/internal/config"
)

const (
	// FileName is the schema's name in the checkout, in a release, and beside a file that drainctl init writes.
	FileName = "drainer.schema.json"
	// Modeline names the schema in a YAML file of the same folder.
	Modeline = "# yaml-language-server: $schema=./" + FileName + "\n"
)

// JSON returns the schema's text.
func JSON() ([]byte, error) {
	root := survey(config.Survey()).schemaOf("")
	// Draft 7 is the latest that every version of yaml-language-server reads.
	root.Schema = "http://json-schema.org/draft-07/schema#"
	root.Comment = "Generated from internal/config by make generate. Do not edit."
	root.Title = "asg-drainer configuration"
	text, err := json.MarshalIndent(root, "", "  ")
	return append(text, '\n'), err
}

// survey has the form of each key, by paths such as groups[].drain.deadline.
type survey map[string]config.Form

func (s survey) schemaOf(path string) *jsonschema.Schema {
	form := s[path]
	switch form.Kind {
	case "mapping":
		return s.mapping(path)
	case "list":
		list := &jsonschema.Schema{Type: "array", Items: s.schemaOf(path + "[]"), MaxItems: &form.Most}
		if form.Least == 0 {
			return orEmpty(list)
		}
		list.MinItems = &form.Least
		return list
	case "tags":
		return &jsonschema.Schema{
			Type: "object", Description: form.Want, MinProperties: &form.Least, MaxProperties: &form.Most,
			AdditionalProperties: &jsonschema.Schema{Types: []string{"string", "number", "boolean"}},
		}
	}
	return scalar(form)
}

func (s survey) mapping(path string) *jsonschema.Schema {
	nothing := &jsonschema.Schema{Not: &jsonschema.Schema{}}
	mapping := &jsonschema.Schema{
		Type: "object", Required: s[path].Required, AdditionalProperties: nothing,
		Properties: map[string]*jsonschema.Schema{},
	}
	for inner := range s {
		name, isInside := strings.CutPrefix(inner, strings.TrimPrefix(path+".", "."))
		if isInside && name != "" && !strings.ContainsAny(name, ".[") {
			mapping.Properties[name] = s.schemaOf(inner)
		}
	}
	if len(mapping.Required) == 0 {
		return orEmpty(mapping)
	}
	return mapping
}

// orEmpty allows a key that has only comments under it, which YAML reads as null.
func orEmpty(schema *jsonschema.Schema) *jsonschema.Schema {
	schema.Type, schema.Types = "", []string{schema.Type, "null"}
	return schema
}

func scalar(form config.Form) *jsonschema.Schema {
	schema := &jsonschema.Schema{Description: form.Want}
	takesDigits := regexp.MustCompile(`^(?:` + form.Pattern + `)$`).MatchString("1")
	switch {
	case form.Choices != nil:
		for _, choice := range form.Choices {
			schema.Enum = append(schema.Enum, literal(choice))
		}
	case form.Kind == "flag":
		schema.Type = "boolean"
	case form.Kind == "number" && takesDigits:
		schema.Type, schema.Minimum, schema.Maximum = "integer", new(float64(form.Least)), new(float64(form.Most))
	case takesDigits:
		schema.Types, schema.Pattern = []string{"string", "integer"}, portable(form.Pattern)
	default:
		schema.Type, schema.Pattern = "string", portable(form.Pattern)
	}
	if form.Default != "" {
		schema.Default = literal(form.Default)
	}
	return schema
}

// literal is the JSON for a word as YAML would read it with no quotes.
func literal(word string) json.RawMessage {
	if json.Valid([]byte(word)) {
		return json.RawMessage(word)
	}
	return json.RawMessage(strconv.Quote(word))
}

// portable is the pattern in JavaScript's dialect, which editors use, or "" if it needs what only Go's has.
func portable(pattern string) string {
	pattern = strings.ReplaceAll(pattern, "(?i)", "")
	if strings.Contains(pattern, "(?") || strings.Contains(pattern, `\p`) {
		return ""
	}
	return `^(?:` + pattern + `)$`
}
