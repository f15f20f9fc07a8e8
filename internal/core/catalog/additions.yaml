# What generated.json lacks, in the format of the user's prices.yaml. An entry here takes precedence. docs/models.md names the sources.

# A model with no price is priced like an expensive one, so that a spending limit is reached early rather than late.
fallback: {input: 10, output: 50, cacheRead: 1, cacheWrite: 12.5, cacheWriteHour: 20}

models:
  # Newer than the list.
  anthropic/claude-sonnet-5-6:
    {input: 2, output: 10, cacheRead: 0.1, cacheWrite: 2.5, cacheWriteHour: 4,
     context: 1000000, maxOutput: 128000, images: true, efforts: [low, medium, high, xhigh, max]}
  anthropic/claude-opus-5-6:
    {input: 4, output: 20, cacheRead: 0.2, cacheWrite: 5, cacheWriteHour: 8,
     context: 1000000, maxOutput: 128000, images: true, efforts: [low, medium, high, xhigh, max]}
  # Bedrock's profiles for one part of the world cost a tenth more.
  bedrock/us.anthropic.claude-sonnet-5-6: &regionalSonnet {input: 2.2, output: 11, cacheRead: 0.11, cacheWrite: 2.75, cacheWriteHour: 4.4}
  bedrock/eu.anthropic.claude-sonnet-5-6: *regionalSonnet
  bedrock/us.anthropic.claude-opus-5-6: &regionalOpus {input: 4.4, output: 22, cacheRead: 0.22, cacheWrite: 5.5, cacheWriteHour: 8.8}
  bedrock/eu.anthropic.claude-opus-5-6: *regionalOpus

  # Dropped from the list, and still served by some clouds and routers.
  anthropic/claude-opus-4-1: {input: 15, output: 75, cacheRead: 1.5, cacheWrite: 18.75, cacheWriteHour: 30, context: 200000, efforts: []}
  anthropic/claude-sonnet-4: {input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75, cacheWriteHour: 6, context: 200000, efforts: []}

  # The model of `dispatch demo`.
  anthropic/scripted-demo: {input: 0, output: 0, cacheRead: 0, cacheWrite: 0}
