package config

import (
	"slices"

	"github.com/asg-drainer/asg-drainer/deploy"
)

// The value of both tags is the installation's name.
const (
	// OptInTag is the user's, and asks for a group to be adopted.
	OptInTag = "asg-drainer/name"
	// AdoptedTag is ours, and stays for as long as the group has our hooks.
	AdoptedTag = "asg-drainer/adopted-by"
)

// ClusterTagPrefix and the cluster's name are the key of the tag that its groups and instances have.
const ClusterTagPrefix = "kubernetes.io/cluster/"

// DiscoveredGroup is the settings of a group that was found by its tag.
func (c Config) DiscoveredGroup(name string) Group {
	return Group{Name: name, Role: Worker, Discovered: true, Settings: c.Shared}
}

// WithDiscovered returns the configuration with those groups added to the listed ones.
func (c Config) WithDiscovered(names []string) Config {
	listed := c.GroupNames()
	c.Groups = slices.Clone(c.Groups)
	for _, name := range names {
		if !slices.Contains(listed, name) {
			c.Groups = append(c.Groups, c.DiscoveredGroup(name))
		}
	}
	return c
}

// Profiles are all the settings that some group may have: the listed groups, and one with no name
// for those that may be discovered.
func (c Config) Profiles() []Group {
	if c.Discover {
		return c.WithDiscovered([]string{""}).Groups
	}
	return c.Groups
}

// Manifest is the RBAC that the configuration needs.
func (c Config) Manifest() string {
	if c.AnyGroup(func(g Group) bool { return g.Drain.Surge }) {
		return deploy.RBAC + "---\n" + deploy.SurgeRBAC
	}
	return deploy.RBAC
}
