package run

// Tokens counts what a model read and wrote. Input leaves out the cached tokens.
type Tokens struct {
	Input      int64 `json:"inputTokens"`
	Output     int64 `json:"outputTokens"`
	CacheRead  int64 `json:"cacheReadTokens"`
	CacheWrite int64 `json:"cacheWriteTokens"`
}

// Usage is a count of tokens, and their cost in whole micro-dollars.
type Usage struct {
	Tokens
	CostMicros int64 `json:"costMicros"`
	// Estimated is set when a price or a token count had to be guessed.
	Estimated bool `json:"costEstimated,omitempty"`
}

// Add returns the sum of two usages. It is an estimate if either of them is.
func (u Usage) Add(other Usage) Usage {
	u.Input += other.Input
	u.Output += other.Output
	u.CacheRead += other.CacheRead
	u.CacheWrite += other.CacheWrite
	u.CostMicros += other.CostMicros
	u.Estimated = u.Estimated || other.Estimated
	return u
}

// Sub returns u minus other. It is an estimate only if u is.
func (u Usage) Sub(other Usage) Usage {
	u.Input -= other.Input
	u.Output -= other.Output
	u.CacheRead -= other.CacheRead
	u.CacheWrite -= other.CacheWrite
	u.CostMicros -= other.CostMicros
	return u
}

// Cost is one row of a cost report: what a group of model calls, such as one agent's, has used.
type Cost struct {
	Group string `json:"group"`
	Calls int64  `json:"calls"`
	// InputTokens includes the cached tokens.
	InputTokens  int64 `json:"inputTokens"`
	OutputTokens int64 `json:"outputTokens"`
	CostMicros   int64 `json:"costMicros"`
}
