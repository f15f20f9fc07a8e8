package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// addExamples gives a command, and all those below it, their entries in examples.
func addExamples(cmd *cobra.Command) {
	if lines := examples[cmd.CommandPath()]; len(lines) > 0 {
		cmd.Example = "  " + strings.Join(lines, "\n  ")
	}
	for _, child := range cmd.Commands() {
		addExamples(child)
	}
}

// wrapFlagHelp breaks the descriptions of flags at the terminal's width. In a pipe, each stays on one line for grep.
func (a *app) wrapFlagHelp(root *cobra.Command) {
	if !a.stdout.terminal {
		return
	}
	wrapped := fmt.Sprintf(".FlagUsagesWrapped %d", a.stdout.width)
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages", wrapped))
}

// explainFlagError says what a flag takes, where the error would otherwise be that of Go's strconv.
func explainFlagError(_ *cobra.Command, err error) error {
	invalid, isInvalidValue := errors.AsType[*pflag.InvalidValueError](err)
	if !isInvalidValue {
		return err
	}
	flag := invalid.GetFlag()
	cause := invalid.Unwrap().Error()
	if number, isNumber := errors.AsType[*strconv.NumError](err); isNumber {
		switch {
		case errors.Is(number, strconv.ErrRange):
			cause = "that number is too large"
		case flag.Value.Type() == "bool":
			cause = "give the flag by itself, or with =true or =false"
		case flag.Value.Type() == "float64":
			cause = "give a number, such as 2.5"
		default:
			cause = "give a whole number"
		}
	}
	return fmt.Errorf("--%s cannot be %q: %s", flag.Name, invalid.GetValue(), cause)
}
