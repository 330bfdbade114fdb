package cli

import (
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/asg-drainer/asg-drainer/internal/alert"
	"github.com/asg-drainer/asg-drainer/internal/clip"
)

// These keep a large fleet on one screen.
const (
	mostBars = 10
	mostWork = 8
	barWidth = 24
)

// board draws live progress on a terminal.
type board struct {
	progress *mpb.Progress
	rows     []*row
}

// row is one line of the board. One with no total is only text.
type row struct {
	drawn   *mpb.Bar
	content atomic.Pointer[rowContent]
}

type rowContent struct {
	left, right string
	done, total int
}

func newBoard(terminal io.Writer) *board { return &board{progress: mpb.New(mpb.WithOutput(terminal))} }

func (b *board) show(bars []bar) {
	contents := layOut(bars)
	for ; len(b.rows) > len(contents); b.rows = b.rows[:len(b.rows)-1] {
		b.rows[len(b.rows)-1].drawn.Abort(true)
	}
	for i, content := range contents {
		content.left, content.right = alert.Printable(content.left), alert.Printable(content.right)
		if i == len(b.rows) {
			b.rows = append(b.rows, b.newRow())
		}
		b.rows[i].content.Store(&content)
	}
}

func (b *board) newRow() *row {
	r, style := &row{}, mpb.BarStyle().Build()
	r.content.Store(&rowContent{})
	fill := mpb.BarFillerFunc(func(w io.Writer, stats decor.Statistics) error {
		content := r.content.Load()
		stats.Current, stats.Total = int64(content.done), int64(content.total)
		if content.total == 0 {
			return nil
		}
		return style.Fill(w, stats)
	})
	// Add fails only once the board is closed.
	r.drawn, _ = b.progress.Add(0, fill, mpb.BarWidth(barWidth),
		mpb.PrependDecorators(decor.Any(func(decor.Statistics) string { return r.content.Load().left })),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return r.content.Load().right })))
	return r
}

func layOut(bars []bar) (contents []rowContent) {
	if len(bars) > mostBars {
		bars = slices.DeleteFunc(slices.Clone(bars), func(b bar) bool { return !b.isUnderWay })
	}
	shown, width, room := bars[:min(mostBars, len(bars))], 0, mostWork
	for _, b := range shown {
		width = max(width, len(b.name))
	}
	text := func(line string) { contents = append(contents, rowContent{left: "  " + clip.Line(line)}) }
	for _, b := range shown {
		contents = append(contents, rowContent{fmt.Sprintf("%-*s", width, b.name), b.status + b.timeLeft, b.done, max(1, b.total)})
		if b.detail != "" {
			text(b.detail)
		}
		fits := min(room, len(b.work))
		for _, line := range b.work[:fits] {
			text(line)
		}
		if room -= fits; fits < len(b.work) {
			text(fmt.Sprintf("and %d more at work", len(b.work)-fits))
		}
	}
	if len(bars) > len(shown) {
		text(fmt.Sprintf("and %d more", len(bars)-len(shown)))
	}
	return contents
}

// close clears the board, since the result is printed after it.
func (b *board) close() {
	b.show(nil)
	b.progress.Wait()
}
