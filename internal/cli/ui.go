package cli

import (
	"context"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
)

func (a *app) uiCommand() *cobra.Command {
	var request api.LinkRequest
	var printOnly bool
	cmd := command("ui [RUN]", "Open the console, signed in", func(ctx context.Context, args []string) error {
		if err := a.ensureServer(ctx); err != nil {
			return err
		}
		if len(args) > 0 {
			request.Run = args[0]
		}
		request.Workspace = a.workspace
		request.Caller = a.caller()
		request.CoAuthor = gitUser(ctx, nil)
		link, err := client.Post[api.Link](ctx, a.api, "links", request)
		if err != nil {
			return err
		}
		a.resultf("%s", link.URL)
		a.hintf("The link works once, within ten minutes. The browser then stays signed in.")
		if !printOnly && a.interactive() {
			if err := openInBrowser(ctx, link.URL); err != nil {
				a.hintf("No browser could be started (%v): open the link yourself.", err)
			}
		}
		return nil
	})
	cmd.Flags().BoolVar(&request.Temporal, "temporal", false, "open the Temporal UI instead")
	cmd.Flags().BoolVar(&printOnly, "print", false, "only print the link")
	return cmd
}

// openInBrowser opens a sign-in link. The link is a secret, and every user of the machine can read a process's
// arguments, so the browser is given a private file that redirects to it.
func openInBrowser(ctx context.Context, link string) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	page := filepath.Join(cache, "dispatch", "open.html")
	if err := os.MkdirAll(filepath.Dir(page), 0o700); err != nil {
		return err
	}
	redirect := `<meta http-equiv="refresh" content="0;url=` + html.EscapeString(link) + `">`
	if err := os.WriteFile(page, []byte(redirect), 0o600); err != nil {
		return err
	}
	opener := "xdg-open"
	switch runtime.GOOS {
	case "darwin":
		opener = "open"
	case "windows":
		opener = "explorer"
	}
	return exec.CommandContext(context.WithoutCancel(ctx), opener, page).Start()
}
