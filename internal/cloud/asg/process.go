package asg

import (
	"fmt"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// WhyRefreshPauses is "" unless a suspended process keeps an instance refresh from going on. Auto Scaling itself
// suspends Launch after about a day of failed launches.
func (g Group) WhyRefreshPauses() string {
	return g.suspension("Launch", "Terminate", "InstanceRefresh")
}

// WhyUnhealthyStays is "" unless a suspended process keeps an unhealthy instance from being replaced.
func (g Group) WhyUnhealthyStays() string {
	return g.suspension("Launch", "Terminate", "ReplaceUnhealthy")
}

// WhyNothingLaunches is "" unless a suspended process keeps the group from launching an instance.
func (g Group) WhyNothingLaunches() string { return g.suspension("Launch") }

func (g Group) suspension(needed ...string) string {
	suspended := slices.DeleteFunc(needed, func(process string) bool { return !slices.Contains(g.Suspended, process) })
	if len(suspended) == 0 {
		return ""
	}
	return fmt.Sprintf("the group has suspended %s; "+
		"run: aws autoscaling resume-processes --auto-scaling-group-name %s --scaling-processes %s",
		strings.Join(suspended, " and "), shellescape.Quote(g.Name), strings.Join(suspended, " "))
}
