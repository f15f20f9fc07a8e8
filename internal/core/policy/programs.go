package policy

import (
	"slices"
	"strings"
)

// wrapper describes a program that runs its operands as a command. Each string is a space-separated list of options.
type wrapper struct {
	// withValue lists the options that take a value, other than those in chdir and script.
	withValue string
	// chdir lists the options whose value is the folder to run in.
	chdir string
	// script lists the options whose value is a command line.
	script string
	// noEffect lists the options with which the wrapper runs nothing.
	noEffect string
	// skip is the number of operands before the command, such as timeout's duration.
	skip int
	// class is the class of the wrapper itself, if it has one.
	class Class
}

var wrappers = map[string]wrapper{
	"builtin": {},
	"busybox": {},
	"command": {noEffect: "-v -V"},
	"doas":    {withValue: "-u -C"},
	"env":     {withValue: "-u --unset", chdir: "-C --chdir", script: "-S --split-string"},
	"exec":    {withValue: "-a"},
	"flock":   {withValue: "-w -E --timeout", skip: 1},
	"ionice":  {withValue: "-c -n"},
	"nice":    {withValue: "-n --adjustment"},
	"nohup":   {class: ProcessSpawn},
	"setsid":  {class: ProcessSpawn},
	"stdbuf":  {withValue: "-i -o -e"},
	"sudo":    {withValue: "-u -g -h -p -C -T -U --user --group", chdir: "-D --chdir", noEffect: "-l --list"},
	"time":    {withValue: "-f -o --format --output"},
	"timeout": {withValue: "-k -s --kill-after --signal", skip: 1},
}

// target says which files a program changes, besides those that its output options name.
type target int

const (
	outputsOnly target = iota
	everyOperand
	// laterOperands is every operand but the first, which is a mode or a script.
	laterOperands
	// lastOperand and currentFolder are changed only if no output option is given.
	lastOperand
	currentFolder
	// ofOperand is the operand of dd that has the form of=FILE.
	ofOperand
)

// fileUse describes how a program changes files. Each string is a space-separated list of options.
type fileUse struct {
	changes target
	// withValue lists the options that take a value, other than those in outputs and script.
	withValue string
	// outputs lists the options whose value is a file or folder to write.
	outputs string
	// script lists the options whose value takes the place of the first operand.
	script string
	// only, if set, lists options without one of which the program changes nothing.
	only string
	// unless lists the options with which the program leaves the current folder alone.
	unless string
}

var fileUses = map[string]fileUse{
	"rm":       {changes: everyOperand},
	"rmdir":    {changes: everyOperand},
	"unlink":   {changes: everyOperand},
	"shred":    {changes: everyOperand, withValue: "-n -s"},
	"tee":      {changes: everyOperand},
	"touch":    {changes: everyOperand, withValue: "-d -r -t --date --reference"},
	"mkdir":    {changes: everyOperand, withValue: "-m --mode"},
	"truncate": {changes: everyOperand, withValue: "-r -s --reference --size"},
	"mv":       {changes: everyOperand, outputs: "-t --target-directory"},
	"cp":       {changes: lastOperand, outputs: "-t --target-directory"},
	"ln":       {changes: lastOperand, outputs: "-t --target-directory"},
	"install":  {changes: lastOperand, withValue: "-m -o -g", outputs: "-t --target-directory"},
	"rsync":    {changes: lastOperand, withValue: "-e --exclude --include"},
	"scp":      {changes: lastOperand, withValue: "-i -o -P"},
	"chmod":    {changes: laterOperands, script: "--reference"},
	"chown":    {changes: laterOperands, script: "--reference"},
	"chgrp":    {changes: laterOperands, script: "--reference"},
	"sed":      {changes: laterOperands, script: "-e -f --expression --file", only: "-i --in-place"},
	"perl":     {changes: laterOperands, script: "-e -E", withValue: "-I -M -m", only: "-i"},
	"gofmt":    {changes: everyOperand, withValue: "-r", only: "-w"},
	"prettier": {changes: everyOperand, withValue: "--config --ignore-path", only: "-w --write"},
	"dd":       {changes: ofOperand},
	"sort":     {withValue: "-k -t", outputs: "-o --output"},
	"curl":     {withValue: "-A -b -d -e -F -H -m -T -u -w -x -X", outputs: "-o --output --output-dir"},
	"wget":     {changes: currentFolder, outputs: "-O -P --output-document --directory-prefix", unless: "--spider --help --version"},
	"patch":    {changes: currentFolder, withValue: "-i -p", outputs: "-d -o --directory --output", unless: "--dry-run --help --version"},
	"tar":      {changes: currentFolder, withValue: "-f", outputs: "-C --directory", only: "-x --extract", unless: "-O --to-stdout"},
	"unzip":    {changes: currentFolder, outputs: "-d", unless: "-l -p -t -v -Z"},
}

var programClasses = map[string]Class{
	"rm": FileDelete, "rmdir": FileDelete, "unlink": FileDelete, "shred": FileDelete,

	"curl": NetworkEgress, "wget": NetworkEgress, "ssh": NetworkEgress, "scp": NetworkEgress, "sftp": NetworkEgress,
	"ftp": NetworkEgress, "nc": NetworkEgress, "ncat": NetworkEgress, "socat": NetworkEgress, "telnet": NetworkEgress,

	"ssh-add": SecretAccess,
}

// packageOptions lists the options that take a value and may come before a package manager's subcommand.
const packageOptions = "-C -F -o -w --prefix --cwd --dir --directory --filter --workspace --project --registry"

// installCommands lists the subcommands that add, update or remove packages.
var installCommands = map[string]string{
	"npm":        "install, i, ci, add, update, uninstall, remove",
	"pnpm":       "install, i, add, update, up, remove",
	"yarn":       "install, add, upgrade, up, remove, global add",
	"bun":        "install, i, add, update, remove",
	"pip":        "install, uninstall",
	"pipx":       "install, upgrade, uninstall",
	"pipenv":     "install, sync, update, uninstall",
	"uv":         "add, sync, remove, pip install, pip sync, tool install",
	"poetry":     "install, add, update, remove",
	"conda":      "install, create, update, remove, env create",
	"mamba":      "install, create, update, remove, env create",
	"micromamba": "install, create, update, remove, env create",
	"go":         "get, install, mod download",
	"cargo":      "install, add, update, remove",
	"gem":        "install, update, uninstall",
	"bundle":     "install, add, update",
	"composer":   "install, require, update, remove",
	"dotnet":     "restore, add package, tool install",
	"dart":       "pub get, pub add, pub upgrade",
	"flutter":    "pub get, pub add, pub upgrade",
	"brew":       "install, upgrade, uninstall",
	"apt":        "install, upgrade, remove, purge",
	"apt-get":    "install, upgrade, remove, purge",
	"dnf":        "install, upgrade, remove",
	"yum":        "install, update, remove",
	"apk":        "add, upgrade, del",
}

// useFiles records the files that a program changes, given its arguments.
func (c call) useFiles(use fileUse, words []string) {
	args := parseArguments(words, use.withValue+" "+use.outputs+" "+use.script, false)
	if use.only != "" && !args.has(use.only) {
		return
	}
	outputs := args.values(use.outputs)
	c.writes(outputs...)
	operands := args.operands
	switch use.changes {
	case everyOperand:
		c.writes(operands...)
	case laterOperands:
		if !args.has(use.script) {
			operands = after(operands, 1)
		}
		c.writes(operands...)
	case lastOperand:
		// A destination with a colon is on another machine.
		if len(outputs) == 0 && len(operands) > 1 && !strings.Contains(operands[len(operands)-1], ":") {
			c.writes(operands[len(operands)-1])
		}
	case currentFolder:
		if len(outputs) == 0 && !args.has(use.unless) {
			c.writes(".")
		}
	case ofOperand:
		for _, operand := range operands {
			if name, ok := strings.CutPrefix(operand, "of="); ok {
				c.writes(name)
			}
		}
	case outputsOnly:
	}
}

// managePackages records whether a package manager installs anything. It does nothing for other programs.
func (c call) managePackages(name string, words []string) {
	installs, ok := installCommands[name]
	if !ok {
		return
	}
	args := parseArguments(words, packageOptions, false)
	subcommand := strings.Join(args.operands[:min(2, len(args.operands))], " ") + " "
	if name == "yarn" && len(words) == 0 {
		subcommand = "install "
	}
	for install := range strings.SplitSeq(installs, ", ") {
		if strings.HasPrefix(subcommand, install+" ") && !args.has("--help --dry-run") {
			c.part.add(PackageInstall)
		}
	}
	rewritesSource := strings.HasPrefix(subcommand, "fmt ") || subcommand == "mod tidy "
	if name == "go" && rewritesSource && !slices.Contains(words, "-diff") {
		c.writes(".")
	}
}
