package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
)

// paged has write print to the user's pager: $PAGER, or else less. A terminal that cannot have one gets the text itself.
func (a *app) paged(ctx context.Context, write func(*screen) error) error {
	pager := cmp.Or(a.Getenv("PAGER"), "less")
	_, noLess := exec.LookPath("less")
	_, noShell := exec.LookPath("sh")
	plainTerminal := a.Getenv("TERM") == "" || a.Getenv("TERM") == "dumb"
	if plainTerminal || noShell != nil || (pager == "less" && noLess != nil) {
		return write(a.stdout)
	}
	cmd := exec.CommandContext(ctx, "sh", "-c", pager)
	// With these options less shows colours, and leaves at once if the text fits the screen.
	cmd.Env = append(os.Environ(), "LESS="+cmp.Or(a.Getenv("LESS"), "FRX"))
	cmd.Stdout = a.Out
	cmd.Stderr = a.Err
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	// Ctrl-C is the pager's to handle. If this process ended first, the pager would be left fighting the shell for the terminal.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)
	writeErr := write(&screen{w: input, colour: a.stdout.colour, width: a.stdout.width})
	return errors.Join(writeErr, input.Close(), cmd.Wait())
}
