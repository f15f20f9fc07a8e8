package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/catalog"
)

func (a *app) modelsCommand() *cobra.Command {
	var all, asJSON bool
	cmd := command("models [TEXT]", "List the models that you can run, with their limits and prices", func(ctx context.Context, args []string) error {
		if err := a.ensureServer(ctx); err != nil {
			return err
		}
		listing, err := client.Post[catalog.Listing](ctx, a.api, "models", api.ModelQuery{All: all, Caller: a.caller()})
		if err != nil {
			return err
		}
		wanted := strings.ToLower(strings.Join(args, ""))
		listing.Models = slices.DeleteFunc(listing.Models, func(listed catalog.Listed) bool {
			return !strings.Contains(strings.ToLower(string(listed.Model)), wanted)
		})
		if asJSON {
			return printJSON(a, listing)
		}
		a.printModels(listing, wanted)
		return nil
	})
	cmd.Long = "List the models that your keys and the server's can reach, or those whose name contains TEXT.\n" +
		"Prices are dollars for a million tokens."
	cmd.Flags().BoolVar(&all, "all", false, "also list the providers that there is no credential for")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (a *app) printModels(listing catalog.Listing, wanted string) {
	empty := "No models: set a provider's key, or store one with `dispatch credentials set`. --all lists the catalogue."
	if wanted != "" {
		empty = fmt.Sprintf("No model that you can run has %q in its name. --all searches the whole catalogue.", wanted)
	}
	header := []string{"MODEL", "SHORT", "CONTEXT", "OUTPUT", "$ IN", "$ OUT", "EFFORT", "IMAGES", "KEY"}
	tablePrinter(a, empty, header, modelRow)(listing.Models)
	for _, problem := range listing.Problems {
		a.warnf("%s", problem)
	}
	a.hintf("The catalogue is from %s, taken on %s.", listing.Source, listing.Date)
}

func modelRow(listed catalog.Listed) []string {
	input, output := "?", "?"
	if price := listed.Price; price != nil {
		input = fmt.Sprint(price.Input)
		output = fmt.Sprint(price.Output)
	}
	effort := ""
	if levels := listed.Efforts; len(levels) > 0 {
		effort = fmt.Sprintf("%s–%s", levels[0], levels[len(levels)-1])
	}
	images := ""
	if listed.Images != nil && *listed.Images {
		images = "yes"
	}
	key := listed.Key
	if listed.Credential != "" {
		key = "--credential " + listed.Credential
	}
	return []string{string(listed.Model), listed.ShortName, formatLimit(listed.Context), formatLimit(listed.MaxOutput), input, output, effort, images, key}
}

// formatLimit writes a number of tokens in thousands or millions.
func formatLimit(tokens int) string {
	switch {
	case tokens == 0:
		return "?"
	case tokens < 10_000:
		return fmt.Sprint(tokens)
	case tokens < 1_000_000:
		return fmt.Sprintf("%dk", tokens/1000)
	default:
		return fmt.Sprintf("%.3gM", float64(tokens)/1e6)
	}
}
