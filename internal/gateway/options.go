package gateway

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/dispatch/dispatch/internal/core/providererr"
	"github.com/dispatch/dispatch/internal/core/run"
)

// complaintAbout matches an error that is about one of the options which the gateway adds.
var complaintAbout = map[refusable]*regexp.Regexp{
	usageOption:  regexp.MustCompile(`stream_options|include_usage`),
	effortOption: regexp.MustCompile(`(?i)effort|output_config|thinking.?level|does not support thinking`),
}

// prepare returns the request as the target is to get it: with the target's name for the model, and with the options
// that the gateway sets for every agent. It also returns which options those are.
func (x *exchange) prepare(request modelRequest) (modelRequest, []refusable, error) {
	request, err := request.withModel(x.model.Name())
	if err != nil {
		return request, nil, fmt.Errorf("name the model: %w", err)
	}
	var added []refusable

	// A Chat Completions stream reports its usage only when it is asked to.
	if request.format == chatAPI && request.stream {
		if x.target.refuses(usageOption) {
			request.Body, err = sjson.DeleteBytes(request.Body, "stream_options")
		} else {
			request.Body, err = sjson.SetBytes(request.Body, "stream_options.include_usage", true)
			added = append(added, usageOption)
		}
		if err != nil {
			return request, nil, fmt.Errorf("ask for the stream's usage: %w", err)
		}
	}

	if effort := x.effortFor(request); effort != "" {
		request.Body, err = withEffort(request, effort)
		if err != nil {
			return request, nil, fmt.Errorf("set the effort: %w", err)
		}
		added = append(added, effortOption)
	}
	return request, added, nil
}

// effortFor returns the level to set in a request, or "" to leave it as the agent wrote it.
func (x *exchange) effortFor(request modelRequest) run.Effort {
	isSideCall := x.asked != x.targets[0].Model
	if x.config.Effort == "" || isSideCall || x.target.refuses(effortOption) || !request.translatable() {
		return ""
	}
	// Some models take tools on Chat Completions only with their reasoning off. An agent that asks for that has been told so.
	if request.format == chatAPI && gjson.GetBytes(request.Body, chatAPI.effortPath).Str == string(run.EffortNone) {
		return ""
	}
	return x.target.Entry.Effort(x.model, x.config.Effort)
}

func withEffort(request modelRequest, effort run.Effort) ([]byte, error) {
	if request.format != geminiAPI {
		return sjson.SetBytes(request.Body, request.format.effortPath, effort)
	}
	// Gemini refuses a level together with a budget.
	body, err := sjson.DeleteBytes(request.Body, "generationConfig.thinkingConfig.thinkingBudget")
	if err != nil {
		return nil, err
	}
	return sjson.SetBytes(body, geminiAPI.effortPath, strings.ToUpper(string(effort)))
}

// dropRefusedOption reports whether a rejection is about one of the added options. The target is then no longer sent that option.
func (x *exchange) dropRefusedOption(ctx context.Context, added []refusable, rejected *rejection) (bool, error) {
	// OpenAI's advice to use its other API names the effort too, and is for the agent to follow.
	if rejected.fault != providererr.BadParameter || strings.Contains(rejected.complaint, "v1/responses") {
		return false, nil
	}
	i := slices.IndexFunc(added, func(option refusable) bool { return complaintAbout[option].MatchString(rejected.complaint) })
	if i < 0 {
		return false, nil
	}
	isNews := x.target.noteRefusal(added[i])
	if !isNews || added[i] != effortOption {
		return true, nil
	}
	note := run.Debug(run.CodeModel, "%s refuses the effort %s, and goes on without it: %s", x.model, x.config.Effort, run.Headline(rejected.complaint, 300))
	if err := x.config.Ledger.Note(context.WithoutCancel(ctx), note); err != nil {
		return false, fmt.Errorf("note that the effort was refused: %w", err)
	}
	return true, nil
}
