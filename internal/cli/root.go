package cli

import (
	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/platform/version"
)

// root builds the whole command tree. The help lists the commands in this order.
func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:           "dispatch",
		Short:         "Run coding agents durably, each in a sandbox with its own copy of your repo",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			// Cobra checks flag groups only after this hook, which would be too late to count as a usage error.
			if err := cmd.ValidateFlagGroups(); err != nil {
				return err
			}
			a.parsed = true
			return a.initClient()
		},
	}
	root.PersistentFlags().StringVar(&a.workspace, "workspace", a.Getenv("DISPATCH_WORKSPACE"), "the workspace's `name`, if not the default one")
	root.SetVersionTemplate("dispatch {{.Version}}\n")
	cobra.EnableCommandSorting = false

	addGroup(root, "Work",
		a.runCommand(), a.chatCommand(), a.sendCommand(), a.diffCommand(), a.compareCommand(), a.landCommand(), a.syncCommand(), a.prCommand(),
		a.fetchCommand(), a.previewCommand(), a.demoCommand())
	addGroup(root, "Rewind", a.stepsCommand(), a.forkCommand(), a.replayCommand(), a.recordCommand(), a.bisectCommand())
	addGroup(root, "Repo", a.initCommand(), a.trustCommand())
	addGroup(root, "Inspect",
		a.lsCommand(), a.showCommand(), a.attachCommand(), a.eventsCommand(), a.waitCommand(), a.treeCommand(),
		a.servicesCommand(), a.promptCommand(), a.feedCommand(), a.incidentsCommand())
	addGroup(root, "Team",
		a.agentsCommand(), a.modelsCommand(), a.applyCommand(), a.exportCommand(), a.memoryCommand(), a.usersCommand(), a.credentialsCommand())
	addGroup(root, "Control",
		a.steerCommand(), a.stopCommand(), a.pauseCommand(), a.resumeCommand(), a.retryCommand(),
		a.takeOverCommand(), a.handBackCommand())
	addGroup(root, "Unattended",
		a.goalCommand(), a.ticketCommand(), a.orchestrationCommand(), a.followUpCommand(), a.triggerCommand(), a.watchCommand(), a.costsCommand())
	addGroup(root, "Approvals and rules",
		a.approvalsCommand(), a.approveCommand(), a.denyCommand(), a.policyCommand())
	addGroup(root, "Spaces and the server",
		a.spaceCommand(), a.hostsCommand(), a.dfCommand(), a.statusCommand(), a.doctorCommand(), a.upCommand(),
		a.downCommand(), a.uiCommand(), a.envCommand(), a.versionCommand(), a.backupCommand(), a.restoreCommand())
	for _, cmd := range root.Commands() {
		a.acceptRunNames(cmd)
		a.addFlagCompletions(cmd)
	}
	addExamples(root)
	a.wrapFlagHelp(root)
	root.SetFlagErrorFunc(explainFlagError)
	return root
}

// addGroup adds commands to root, under one heading of its help.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}
