package git

import "strings"

// ignoredFsckChecks are the checks of git fsck that real histories fail, because of what old tools wrote into them.
// None of these flaws can harm a checkout.
var ignoredFsckChecks = []string{
	"badDate", "badDateOverflow", "badTimezone", "zeroPaddedDate",
	"badEmail", "badName", "missingEmail", "missingNameBeforeEmail", "missingSpaceBeforeDate", "missingSpaceBeforeEmail", "multipleAuthors",
	"badFilemode", "zeroPaddedFilemode", "badTagName", "missingTaggerEntry",
}

// IndexPackArgs returns the arguments of a git command that reads a pack from an untrusted sender on stdin.
// It refuses references to missing objects, and everything else that git fsck refuses apart from some harmless flaws.
// Fetching from a bundle is no substitute: before git 2.46, that skips these checks.
func IndexPackArgs() []string {
	return []string{"index-pack", "--stdin", "--fix-thin", strictFlag()}
}

func strictFlag() string {
	return "--strict=" + strings.Join(ignoredFsckChecks, "=ignore,") + "=ignore"
}
