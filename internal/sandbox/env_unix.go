//go:build unix

package sandbox

func systemEnv(_, _ string) []string { return nil }
