package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var checkout = os.DirFS("..")

// sources returns the text of the checkout's files that have one of the extensions, by their paths.
func sources(t *testing.T, extensions ...string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	require.NoError(t, fs.WalkDir(checkout, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		isBuilt := entry.Name()[0] == '.' || slices.Contains([]string{"node_modules", "cdk.out", "bin", "dist"}, name)
		if entry.IsDir() && isBuilt {
			return fs.SkipDir
		}
		if !slices.Contains(extensions, path.Ext(name)) || entry.IsDir() {
			return nil
		}
		text, err := fs.ReadFile(checkout, name)
		texts[name] = string(text)
		return err
	}))
	require.NotEmpty(t, texts)
	return texts
}

var (
	fenced      = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func prose(page string) string { return fenced.ReplaceAllString(page, "") }

// anchors are those that GitHub gives to the page's headings.
func anchors(page string) (found []string) {
	for _, heading := range firstGroups(`(?m)^#+ (.+)$`, prose(page)) {
		found = append(found, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
	}
	return found
}

// links returns the paths in the checkout that the page links to, each with its anchor if it has one.
func links(name, page string) (found []string) {
	for _, link := range firstGroups(`\]\(([^)]+)\)`, prose(page)) {
		switch {
		case strings.Contains(link, "://"):
		case strings.HasPrefix(link, "#"):
			found = append(found, name+link)
		default:
			found = append(found, path.Join(path.Dir(name), link))
		}
	}
	return found
}

func assertLeadsSomewhere(t *testing.T, pages map[string]string, from, link string) {
	t.Helper()
	target, anchor, hasAnchor := strings.Cut(link, "#")
	if _, err := fs.Stat(checkout, target); err != nil {
		t.Errorf("%s names %s, which does not exist", from, target)
	} else if hasAnchor && !slices.Contains(anchors(pages[target]), anchor) {
		t.Errorf("%s names %s, which has no heading for #%s", from, target, anchor)
	}
}

func TestEveryLinkLeadsToAFileAndAHeading(t *testing.T) {
	pages := sources(t, ".md")
	require.NotEmpty(t, links("README.md", pages["README.md"]))
	for name, page := range pages {
		for _, link := range links(name, page) {
			assertLeadsSomewhere(t, pages, name, link)
		}
	}
}

func TestEveryPageThatTheCodeNamesExists(t *testing.T) {
	pages, named := sources(t, ".md"), 0
	for name, text := range sources(t, ".go", ".yaml", ".tf", ".sh", ".service", ".json", ".md") {
		for _, link := range firstGroups(`\b(docs/[\w/-]+\.md(?:#[\w-]+)?)`, text) {
			named++
			assertLeadsSomewhere(t, pages, name, link)
		}
	}
	require.Positive(t, named)
}

func TestIndexListsEveryPage(t *testing.T) {
	const index = "docs/README.md"
	pages := sources(t, ".md")
	for name := range pages {
		if strings.HasPrefix(name, "docs/") && name != index {
			assert.Contains(t, links(index, pages[index]), name)
		}
	}
}
