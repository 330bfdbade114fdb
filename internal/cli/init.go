package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/asg-drainer/asg-drainer/internal/cli/draft"
)

func (s *session) initCommand() *cobra.Command {
	var terraform bool
	cmd := &cobra.Command{
		Use: "init CLUSTER", Short: "Write a commented drainer.yaml for an EKS cluster",
		Example: "  drainctl init prod --region eu-west-1", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			cfg, err := s.loadAWS(cmd.Context())
			if err != nil {
				return err
			}
			text, warnings, err := draft.Settings(cmd.Context(), cfg, arguments[0], s.name)
			if err != nil {
				return err
			}
			if err := create(s.configPath, text); err != nil {
				return err
			}
			wrote, install := s.configPath, "npx cdk deploy"
			if terraform {
				block := filepath.Join(filepath.Dir(s.configPath), "asg-drainer.tf")
				if err := create(block, draft.Module(filepath.Base(s.configPath))); err != nil {
					return errors.Join(err, os.Remove(s.configPath))
				}
				wrote, install = wrote+" and "+block, "terraform init, terraform apply"
			}
			for _, warning := range warnings {
				fmt.Fprintln(s.progress, "warning:", warning)
			}
			return s.say(fmt.Sprintf("Wrote %s. Read before you go on: drainctl rbac | kubectl apply -f -, %s, drainctl doctor", wrote, install))
		},
	}
	cmd.Flags().BoolVar(&terraform, "terraform", false, "also write asg-drainer.tf, which has the module block")
	return cmd
}

func create(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already; move it, or write to another folder with --config", path)
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
