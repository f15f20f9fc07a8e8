package catalog

import (
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Listing is the models that a user can run.
type Listing struct {
	// Source and Date are those of the catalogue.
	Source string   `json:"source"`
	Date   string   `json:"date"`
	Models []Listed `json:"models"`
	// Problems name the servers that could not be asked what they serve.
	Problems []string `json:"problems,omitempty"`
}

// Listed is one model of a Listing.
type Listed struct {
	Model     run.Model `json:"model"`
	ShortName string    `json:"shortName,omitempty"`
	Entry
	// Key says where the credential comes from. It is empty if there is none.
	Key string `json:"key,omitempty"`
	// Credential is the name of the stored credential, if a run must give that to reach the model.
	Credential string `json:"credential,omitempty"`
}

// Retired reports whether the model's provider has stopped serving it.
func (e Entry) Retired(now time.Time) bool {
	return e.Retires != "" && e.Retires <= now.UTC().Format(time.DateOnly)
}

// Current lists the models that a provider's own API serves now, without the dated releases of those that also have a plain name.
// The region only matters for Bedrock, and may be empty.
func (c *Catalog) Current(provider run.Provider, region string, now time.Time) []run.Model {
	models := c.Models(provider)
	if provider == run.Azure {
		// Azure serves the deployments that its customer has made. By default those are named as OpenAI names the models.
		for _, model := range c.Current(run.OpenAI, "", now) {
			models = append(models, run.ModelOf(run.Azure, model.Name()))
		}
	}
	all := slices.Clone(models)
	return slices.DeleteFunc(models, func(model run.Model) bool {
		undated := spellings(model)[1]
		repeats := undated != model && slices.Contains(all, undated)
		elsewhere := provider == run.Bedrock && !servesRegion(model, region)
		return repeats || elsewhere || ofAnotherMaker(model) || c.Lookup(model).Retired(now)
	})
}

// ofAnotherMaker reports whether a model is in the catalogue only for its price, and is not served by the provider that it is listed under.
func ofAnotherMaker(model run.Model) bool {
	return slices.ContainsFunc([]string{"deepseek-", "grok-", "scripted-"}, func(prefix string) bool { return strings.HasPrefix(model.Name(), prefix) })
}
