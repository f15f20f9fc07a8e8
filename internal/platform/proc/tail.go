package proc

// Tail is an io.Writer that keeps the last Limit bytes of a program's output.
type Tail struct {
	Limit int
	kept  []byte
}

// Write implements io.Writer. It never fails.
func (t *Tail) Write(data []byte) (int, error) {
	t.kept = append(t.kept, data...)
	t.kept = t.kept[max(0, len(t.kept)-t.Limit):]
	return len(data), nil
}

// String returns the bytes that were kept.
func (t *Tail) String() string { return string(t.kept) }
