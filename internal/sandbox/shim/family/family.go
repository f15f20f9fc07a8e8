// Package family finds and kills all the descendants of a process, including daemons that have left their parent. It works
// on Linux and macOS.
package family
