package credential

import (
	"regexp"

	"github.com/dispatch/dispatch/internal/core/run"
)

var (
	// A region becomes part of a host name, and a project part of a path, so neither may hold anything else.
	regionName  = regexp.MustCompile(`^[a-z][a-z0-9-]{1,40}$`)
	projectName = regexp.MustCompile(`^[a-z0-9][a-z0-9.:-]{0,100}$`)
	// workspaceID is sent in a header.
	workspaceID = regexp.MustCompile(`^[\w-]{1,100}$`)
)

// checkLocation returns a *run.InvalidError unless the credential says where in its provider a request goes, as far as that provider needs it.
func (c Credential) checkLocation() error {
	switch {
	case c.Provider == run.Bedrock && c.Region == "":
		return run.Invalidf("Bedrock needs a region: set AWS_REGION, or give --region to `dispatch credentials set`")
	case c.Provider == run.Vertex && c.Project == "":
		return run.Invalidf("Vertex needs a project: give --project to `dispatch credentials set`")
	case c.Provider == run.Azure && c.BaseURL == "":
		return run.Invalidf("Azure needs the resource's endpoint: set AZURE_OPENAI_ENDPOINT, or give --base-url to `dispatch credentials set`")
	case c.Region != "" && !regionName.MatchString(c.Region):
		return run.Invalidf("%q is no region: write one such as us-east-1 or europe-west1", run.Headline(c.Region, 40))
	case c.Project != "" && !projectName.MatchString(c.Project):
		return run.Invalidf("%q is no project id: give the id, such as my-project-123, and not the project's name", run.Headline(c.Project, 40))
	case c.Workspace != "" && !workspaceID.MatchString(c.Workspace):
		return run.Invalidf("%q is no Anthropic workspace id: copy the one that starts with wrkspc_ from the Claude Console", run.Headline(c.Workspace, 40))
	}
	return nil
}
