// Package monitor keeps the processes of one run within its limits on memory and processes.
//
// It runs in their common ancestor, and samples them: often while they are busy, and seldom while they are idle.
// Over a limit it kills the tool that uses the most, and the agent only if nothing else helps. It needs no privilege.
// Where the kernel can enforce a limit too, that one is set a little higher, so that the monitor usually acts first
// and can name the limit.
package monitor
