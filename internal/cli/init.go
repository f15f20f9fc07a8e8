package cli

import (
	"context"
	"os"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/core/propose"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/teamfile"
	"github.com/dispatch/dispatch/internal/platform/atomicfile"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
	"github.com/spf13/cobra"
)

const repoFileHeader = "# What Dispatch gives an agent in this repo. The keys are setup, check, carry, env, services, mcp, network and limits.\n"

func (a *app) initCommand() *cobra.Command {
	var dir string
	var printOnly, force bool
	cmd := command("init", "Write a .dispatch.yaml for this repo, from its lock files and its devcontainer.json", func(ctx context.Context, _ []string) error {
		checkout, err := userrepo.Inspect(ctx, dir)
		if err != nil {
			return err
		}
		proposal := propose.RepoFile(os.DirFS(checkout.Root))
		body, err := proposal.File.Export()
		if err != nil {
			return err
		}
		content := repoFileHeader + string(body)

		path := filepath.Join(checkout.Root, teamfile.RepoFileName)
		if !printOnly {
			if _, err := os.Lstat(path); err == nil && !force {
				return run.Invalidf("%s exists already: see the proposal with --print, or replace the file with --force", path)
			}
			if err := atomicfile.Write(path, []byte(content), atomicfile.Options{Perm: 0o666}); err != nil {
				return err
			}
		}
		a.stdout.write(plain, content)
		for _, note := range proposal.Notes {
			a.warnf("%s", note)
		}
		if !printOnly {
			a.notef("\nWrote %s. Runs read it from the commit that they start from, so check it and commit it.", path)
		}
		return nil
	})
	cmd.Flags().StringVarP(&dir, "repo", "C", ".", "the checkout's `folder`")
	cmd.Flags().BoolVar(&printOnly, "print", false, "print the file, and write nothing")
	cmd.Flags().BoolVar(&force, "force", false, "replace the file that is there")
	return cmd
}
