package git

import "strings"

// harmlessOddities are the complaints of git fsck about what old programs wrote into real histories, and what harms no checkout.
var harmlessOddities = []string{
	"badDate", "badDateOverflow", "badTimezone", "zeroPaddedDate",
	"badEmail", "badName", "missingEmail", "missingNameBeforeEmail", "missingSpaceBeforeDate", "missingSpaceBeforeEmail", "multipleAuthors",
	"badFilemode", "zeroPaddedFilemode", "badTagName", "missingTaggerEntry",
}

// IndexPackArgs is the command that takes a pack on stdin from a sender who is not trusted. It refuses links to missing
// objects, and all that git fsck does except harmless oddities. A fetch from a bundle would skip these checks before git 2.46.
func IndexPackArgs() []string {
	return []string{"index-pack", "--stdin", "--fix-thin", "--strict=" + strings.Join(harmlessOddities, "=ignore,") + "=ignore"}
}
