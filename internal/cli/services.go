package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/spf13/cobra"
)

func (a *app) servicesCommand() *cobra.Command {
	return command("services RUN [NAME]", "List a run's services, or print the end of one's output", func(ctx context.Context, args []string) error {
		log, err := a.getRun(ctx, args[0])
		if err != nil {
			return err
		}
		if len(args) == 2 {
			return a.printServiceLog(ctx, log, args[1])
		}
		row := func(service run.Service) []string {
			port := "-"
			if service.Port != 0 {
				port = strconv.Itoa(service.Port)
			}
			return []string{service.Name, port, run.Headline(service.Run, max(30, a.stdout.width-30))}
		}
		tablePrinter(a, "The run has no services. They come from services in the repo's .dispatch.yaml.", []string{"SERVICE", "PORT", "COMMAND"}, row)(log.Services)
		return nil
	})
}

func (a *app) printServiceLog(ctx context.Context, log run.Log, name string) error {
	var output strings.Builder
	if err := a.api.Download(ctx, runRoute(log.ID, "services", name, "log"), &output); err != nil {
		return err
	}
	if output.Len() == 0 {
		a.notef("The service %s has printed nothing, or its log has expired.", name)
	}
	a.stdout.write(plain, output.String())
	return nil
}
