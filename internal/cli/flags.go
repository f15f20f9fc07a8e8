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
	cmd.Flags().StringVar((*string)(&filter.Family), "family", "", "only runs that failed with this error `family`, such as transientUpstream")
	cmd.Flags().StringVar(&filter.Agent, "agent", "", "only the runs of this `agent`")
	cmd.Flags().StringVar(&filter.Space, "space", "", "only the runs in this `space`")
	cmd.Flags().Var(durationFlag{&filter.Since}, "since", "only runs newer than this `duration`, such as 2h or 7d")
}

// addStreamFlags adds the flags that events and feed share.
func addStreamFlags(cmd *cobra.Command, stream *client.Stream, asJSON *bool) {
	cmd.Flags().Int64Var(&stream.After, "after", 0, "start after the event with this `seq`")
	cmd.Flags().BoolVarP(&stream.Follow, "follow", "f", false, "keep printing new events as they come")
	cmd.Flags().BoolVar(asJSON, "json", false, "print the events as JSON, one a line")
}
