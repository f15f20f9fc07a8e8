# List prices in dollars per million tokens. docs/costs.md gives the format and the sources.

# An unlisted model is priced like the most expensive one in common use, so that a spending limit is reached early rather than late.
fallback: {input: 10, output: 50, cacheRead: 1, cacheWrite: 12.5, cacheWriteHour: 20}

models:
  claude-fable-5-1: &fable51 {input: 10, output: 50, cacheRead: 0.25, cacheWrite: 12.5, cacheWriteHour: 20}
  claude-mythos-5-1: *fable51
  claude-fable-5: &fable5 {input: 10, output: 50, cacheRead: 1, cacheWrite: 12.5, cacheWriteHour: 20}
  claude-mythos-5: *fable5
  claude-opus-5-5: {input: 4, output: 20, cacheRead: 0.2, cacheWrite: 5, cacheWriteHour: 8}
  claude-opus-5: &opus {input: 5, output: 25, cacheRead: 0.5, cacheWrite: 6.25, cacheWriteHour: 10}
  claude-opus-4-8: *opus
  claude-opus-4-7: *opus
  claude-opus-4-6: *opus
  claude-opus-4-5: *opus
  claude-opus-4-1: {input: 15, output: 75, cacheRead: 1.5, cacheWrite: 18.75, cacheWriteHour: 30}
  claude-sonnet-5-5: &sonnet5 {input: 2, output: 10, cacheRead: 0.2, cacheWrite: 2.5, cacheWriteHour: 4}
  claude-sonnet-5: *sonnet5
  claude-sonnet-4-6: &sonnet4 {input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75, cacheWriteHour: 6}
  claude-sonnet-4-5: *sonnet4
  claude-sonnet-4: *sonnet4
  claude-haiku-5-5:
    {input: 0.1, output: 0.5, cacheRead: 0.01, cacheWrite: 0.125, cacheWriteHour: 0.2,
     long: {above: 100000, input: 0.5, output: 2.5, cacheRead: 0.05, cacheWrite: 0.625, cacheWriteHour: 1}}
  claude-haiku-4-5: {input: 1, output: 5, cacheRead: 0.1, cacheWrite: 1.25, cacheWriteHour: 2}

  scripted-demo: {input: 0, output: 0, cacheRead: 0, cacheWrite: 0} # the model of `dispatch demo`

  gpt-5.5: {input: 5, output: 30, cacheRead: 0.5, long: {above: 272000, input: 10, output: 45, cacheRead: 1}}
  gpt-5.4: {input: 2.5, output: 15, cacheRead: 0.25, long: {above: 272000, input: 5, output: 22.5, cacheRead: 0.5}}
  gpt-5.4-mini: {input: 0.75, output: 4.5, cacheRead: 0.075}
  gpt-5.4-nano: {input: 0.2, output: 1.25, cacheRead: 0.02}
  gpt-5.3-codex: &gpt52 {input: 1.75, output: 14, cacheRead: 0.175}
  gpt-5.2: *gpt52
  gpt-5.2-codex: *gpt52
  gpt-5.1: &gpt5 {input: 1.25, output: 10, cacheRead: 0.125}
  gpt-5.1-codex: *gpt5
  gpt-5.1-codex-max: *gpt5
  gpt-5.1-codex-mini: &gpt5mini {input: 0.25, output: 2, cacheRead: 0.025}
  gpt-5: *gpt5
  gpt-5-codex: *gpt5
  gpt-5-mini: *gpt5mini
  gpt-5-nano: {input: 0.05, output: 0.4, cacheRead: 0.005}
  gpt-4.1: {input: 2, output: 8, cacheRead: 0.5}
  gpt-4.1-mini: {input: 0.4, output: 1.6, cacheRead: 0.1}
  gpt-4o-mini: {input: 0.15, output: 0.6, cacheRead: 0.075}
  o3: {input: 2, output: 8, cacheRead: 0.5}
  o4-mini: {input: 1.1, output: 4.4, cacheRead: 0.275}

  gemini-3.1-flash-lite: {input: 0.25, output: 1.5, cacheRead: 0.025}
  gemini-3-flash-preview: {input: 0.5, output: 3, cacheRead: 0.05}
  gemini-2.5-pro: {input: 1.25, output: 10, cacheRead: 0.125, long: {above: 200000, input: 2.5, output: 15, cacheRead: 0.25}}
  gemini-2.5-flash: {input: 0.3, output: 2.5, cacheRead: 0.03}
