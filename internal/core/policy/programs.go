package policy

import (
	"slices"
	"strings"
)

// wrapper is a program that runs its operands as a command. Options are listed with spaces between.
type wrapper struct {
	// valued options take a value; that of chdir is a folder to run in, and that of script a command line.
	valued, chdir, script string
	// inert options make the wrapper run nothing.
	inert string
	// skip counts the operands before the command.
	skip  int
	class Class
}

var wrappers = map[string]wrapper{
	"builtin": {},
	"busybox": {},
	"command": {inert: "-v -V"},
	"doas":    {valued: "-u -C"},
	"env":     {valued: "-u --unset", chdir: "-C --chdir", script: "-S --split-string"},
	"exec":    {valued: "-a"},
	"flock":   {valued: "-w -E --timeout", skip: 1},
	"ionice":  {valued: "-c -n"},
	"nice":    {valued: "-n --adjustment"},
	"nohup":   {class: ProcessSpawn},
	"setsid":  {class: ProcessSpawn},
	"stdbuf":  {valued: "-i -o -e"},
	"sudo":    {valued: "-u -g -h -p -C -T -U --user --group", chdir: "-D --chdir", inert: "-l --list"},
	"time":    {valued: "-f -o --format --output"},
	"timeout": {valued: "-k -s --kill-after --signal", skip: 1},
}

// target says what a program changes besides the values of its output options.
type target int

const (
	outputsOnly target = iota
	everyOperand
	// laterOperands follow a first one that is a mode or a script.
	laterOperands
	// lastOperand and currentFolder are changed only if no output option is given.
	lastOperand
	currentFolder
	// ofOperand is written of=FILE.
	ofOperand
)

// fileUse is how a program changes files. Options are listed with spaces between.
type fileUse struct {
	changes target
	// valued options take a value; that of outputs is written to, and that of script replaces the first operand.
	valued, outputs, script string
	// If only is set, nothing changes without one of its options. With one of unless, the current folder does not.
	only, unless string
}

var fileUses = map[string]fileUse{
	"rm":       {changes: everyOperand},
	"rmdir":    {changes: everyOperand},
	"unlink":   {changes: everyOperand},
	"shred":    {changes: everyOperand, valued: "-n -s"},
	"tee":      {changes: everyOperand},
	"touch":    {changes: everyOperand, valued: "-d -r -t --date --reference"},
	"mkdir":    {changes: everyOperand, valued: "-m --mode"},
	"truncate": {changes: everyOperand, valued: "-r -s --reference --size"},
	"mv":       {changes: everyOperand, outputs: "-t --target-directory"},
	"cp":       {changes: lastOperand, outputs: "-t --target-directory"},
	"ln":       {changes: lastOperand, outputs: "-t --target-directory"},
	"install":  {changes: lastOperand, valued: "-m -o -g", outputs: "-t --target-directory"},
	"rsync":    {changes: lastOperand, valued: "-e --exclude --include"},
	"scp":      {changes: lastOperand, valued: "-i -o -P"},
	"chmod":    {changes: laterOperands, script: "--reference"},
	"chown":    {changes: laterOperands, script: "--reference"},
	"chgrp":    {changes: laterOperands, script: "--reference"},
	"sed":      {changes: laterOperands, script: "-e -f --expression --file", only: "-i --in-place"},
	"perl":     {changes: laterOperands, script: "-e -E", valued: "-I -M -m", only: "-i"},
	"gofmt":    {changes: everyOperand, valued: "-r", only: "-w"},
	"prettier": {changes: everyOperand, valued: "--config --ignore-path", only: "-w --write"},
	"dd":       {changes: ofOperand},
	"sort":     {valued: "-k -t", outputs: "-o --output"},
	"curl":     {valued: "-A -b -d -e -F -H -m -T -u -w -x -X", outputs: "-o --output --output-dir"},
	"wget":     {changes: currentFolder, outputs: "-O -P --output-document --directory-prefix", unless: "--spider --help --version"},
	"patch":    {changes: currentFolder, valued: "-i -p", outputs: "-d -o --directory --output", unless: "--dry-run --help --version"},
	"tar":      {changes: currentFolder, valued: "-f", outputs: "-C --directory", only: "-x --extract", unless: "-O --to-stdout"},
	"unzip":    {changes: currentFolder, outputs: "-d", unless: "-l -p -t -v -Z"},
}

var programClasses = map[string]Class{
	"rm": FileDelete, "rmdir": FileDelete, "unlink": FileDelete, "shred": FileDelete,

	"curl": NetworkEgress, "wget": NetworkEgress, "ssh": NetworkEgress, "scp": NetworkEgress, "sftp": NetworkEgress,
	"ftp": NetworkEgress, "nc": NetworkEgress, "ncat": NetworkEgress, "socat": NetworkEgress, "telnet": NetworkEgress,

	"ssh-add": SecretAccess,
}

// packageOptions take a value, and may stand before a package manager's subcommand.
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

func (c call) useFiles(use fileUse, words []string) {
	args := parseArguments(words, use.valued+" "+use.outputs+" "+use.script, false)
	if use.only != "" && !args.has(use.only) {
		return
	}
	outputs := args.values(use.outputs)
	c.writes(outputs...)
	switch operands := args.operands; use.changes {
	case everyOperand:
		c.writes(operands...)
	case laterOperands:
		if !args.has(use.script) {
			operands = after(operands, 1)
		}
		c.writes(operands...)
	case lastOperand:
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
	if name == "go" && (strings.HasPrefix(subcommand, "fmt ") || subcommand == "mod tidy ") && !slices.Contains(words, "-diff") {
		c.writes(".")
	}
}
