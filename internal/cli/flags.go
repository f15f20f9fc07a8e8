package cli

import (
	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

// durationFlag makes a run.Duration, which also takes days as in "7d", usable as a flag.
type durationFlag struct{ *run.Duration }

func (d durationFlag) Set(text string) error { return d.UnmarshalText([]byte(text)) }

func (durationFlag) Type() string { return "duration" }

func (d durationFlag) String() string {
	if *d.Duration == 0 {
		return ""
	}
	return d.Duration.String()
}

// addFilterFlags adds the flags with which ls and retry select runs.
func addFilterFlags(cmd *cobra.Command, filter *api.Filter) {
	cmd.Flags().StringVar((*string)(&filter.Family), "family", "", "only this error family")
	cmd.Flags().StringVar(&filter.Agent, "agent", "", "only this agent's runs")
	cmd.Flags().StringVar(&filter.Space, "space", "", "only this space's runs")
	cmd.Flags().Var(durationFlag{&filter.Since}, "since", "only runs of the last while, such as 2h or 7d")
}

// addStreamFlags adds the flags that events and feed share.
func addStreamFlags(cmd *cobra.Command, stream *client.Stream, asJSON *bool) {
	cmd.Flags().Int64Var(&stream.After, "after", 0, "start after the event with this `seq`")
	cmd.Flags().BoolVarP(&stream.Follow, "follow", "f", false, "go on as more come")
	cmd.Flags().BoolVar(asJSON, "json", false, "print JSON, one event a line")
}
