package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
)

func (s *session) confirm(ctx context.Context, question string) bool {
	fmt.Fprint(s.progress, question, " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- answer
	}()
	select {
	case <-ctx.Done():
		return false
	case answer := <-answers:
		return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
	}
}
