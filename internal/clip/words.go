package clip

import (
	"fmt"
	"strings"
	"time"
)

// Span writes a duration to the second.
func Span(d time.Duration) string { return d.Round(time.Second).String() }

// Count writes "1 pod" or "2 pods".
func Count(n int, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "ch"):
		return fmt.Sprintf("%d %ses", n, noun)
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
