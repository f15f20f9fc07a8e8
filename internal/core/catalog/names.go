package catalog

import (
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// shortNames gives the model that each of the short names in package run stands for.
var shortNames = map[string]run.Model{
	"sonnet": "anthropic/claude-sonnet-5-6",
	"opus":   "anthropic/claude-opus-5-6",
	"haiku":  "anthropic/claude-haiku-5-5",
	"fable":  "anthropic/claude-fable-5-2",
	"gpt":    "openai/gpt-6.2-sol",
	"gemini": "gemini/gemini-4-carbon",
	"flash":  "gemini/gemini-3.8-flash",
}

// defaults gives the model that each API is asked for when nobody has chosen one. Unlike a short name, it only changes when its model retires.
var defaults = map[run.Provider]run.Model{
	run.Anthropic: "anthropic/claude-sonnet-5-5",
	run.OpenAI:    "openai/gpt-5.5",
	run.Gemini:    "gemini/gemini-3.8-flash",
}

// Default returns the default model of an API.
func Default(api run.Provider) run.Model { return defaults[api] }

// Expand returns the model that a short name stands for, on its maker's own API.
func Expand(shortName string) (run.Model, bool) {
	model, found := shortNames[strings.ToLower(shortName)]
	return model, found
}

// ShortName returns the short name of a model on any provider, or "" if it has none.
func ShortName(model run.Model) string {
	for name, full := range shortNames {
		if full == model.Plain() {
			return name
		}
	}
	return ""
}

// bedrockGeographies gives the prefix of Bedrock's inference profiles for the regions whose names start with a key.
// Such a profile keeps requests within that part of the world.
var bedrockGeographies = []struct{ regions, prefix string }{
	{"us-gov-", "us-gov."},
	{"us-", "us."},
	{"eu-", "eu."},
	{"ca-", "ca."},
	{"ap-northeast-1", "jp."},
	{"ap-northeast-3", "jp."},
	{"ap-southeast-2", "au."},
	{"ap-southeast-4", "au."},
	{"ap-", "apac."},
}

// On returns the same model as another provider names it, and false if that provider does not serve it.
// The region only matters for Bedrock.
func (c *Catalog) On(provider run.Provider, region string, model run.Model) (run.Model, bool) {
	if model.Provider() == provider && !isForOtherRegion(model, region) {
		return model, true
	}
	plain := model.Plain()
	if provider == run.Bedrock {
		return c.onBedrock(region, plain)
	}
	// Vertex writes a Claude model's date after an @. The list has that spelling, and it is preferred.
	for _, listed := range c.Models(provider) {
		if listed.Plain() == plain {
			return listed, true
		}
	}
	moved := run.ModelOf(provider, plain.Name())
	return moved, moved.API() == plain.API()
}

func (c *Catalog) onBedrock(region string, plain run.Model) (run.Model, bool) {
	if plain.Provider() != run.Anthropic {
		return "", false
	}
	for _, geography := range bedrockGeographies {
		if !strings.HasPrefix(region, geography.regions) {
			continue
		}
		undated := spellings(plain)[1]
		for _, listed := range c.Models(run.Bedrock) {
			if strings.HasPrefix(listed.Name(), geography.prefix) && spellings(listed.Plain())[1] == undated {
				return listed, true
			}
		}
		// A model that is newer than the list follows the pattern of the latest ones.
		return run.ModelOf(run.Bedrock, geography.prefix+"anthropic."+plain.Name()), strings.HasPrefix(plain.Name(), "claude-")
	}
	return "", false
}

// isForOtherRegion reports whether a model is a Bedrock inference profile of another part of the world than the region's.
func isForOtherRegion(model run.Model, region string) bool {
	if model.Provider() != run.Bedrock {
		return false
	}
	for _, geography := range bedrockGeographies {
		if strings.HasPrefix(model.Name(), geography.prefix) {
			return !servesRegion(model, region)
		}
	}
	return false
}

// servesRegion reports whether a Bedrock model's inference profile can be called from a region.
func servesRegion(model run.Model, region string) bool {
	if strings.HasPrefix(model.Name(), "global.") {
		return true
	}
	for _, geography := range bedrockGeographies {
		if strings.HasPrefix(region, geography.regions) {
			return strings.HasPrefix(model.Name(), geography.prefix)
		}
	}
	return false
}
