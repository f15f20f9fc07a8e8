package policy

func readCommand(_ Context, command string) []*part {
	return []*part{{text: command, problem: "shell commands are not read yet"}}
}
