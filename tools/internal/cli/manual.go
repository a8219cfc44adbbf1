package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"
)

// manualRequest, with a directory after it, makes a program write its man pages there.
// Like cobra's __complete, it is no command for users: the package's build runs it.
const manualRequest = "__manual"

// writeManual writes a man page for each command, with all that its help says.
func writeManual(root *cobra.Command, dir string) error {
	addVersionFlag(root)
	root.DisableAutoGenTag = true
	helpToMarkdown(root)
	return doc.GenManTree(root, &doc.GenManHeader{Source: "gfs " + ThisVersion().Release, Manual: "gfs"}, dir)
}

var markdown = strings.NewReplacer(`\`, `\\`, "*", `\*`, "_", `\_`, "`", "\\`", "<", `\<`, "[", `\[`, "~", `\~`, "&", `\&`)

// helpToMarkdown rewrites the commands' help, since cobra reads it as Markdown for a man page.
func helpToMarkdown(cmd *cobra.Command) {
	var paragraphs []string
	for paragraph := range strings.SplitSeq(cmp.Or(cmd.Long, cmd.Short), "\n\n") {
		if strings.Contains(paragraph, "  ") { // It is laid out with spaces.
			paragraphs = append(paragraphs, "```\n"+paragraph+"\n```")
		} else {
			paragraphs = append(paragraphs, markdown.Replace(paragraph))
		}
	}
	if names := shortestVariables(cmd); len(names) > 0 && !cmd.HasAvailableSubCommands() {
		paragraphs = append(paragraphs, environmentHeading+" "+markdown.Replace(strings.Join(names, ", "))+".")
	}
	cmd.Long = strings.Join(paragraphs, "\n\n")
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		_, usage := pflag.UnquoteUsage(flag)
		flag.Usage = markdown.Replace(usage)
	})
	for _, sub := range cmd.Commands() {
		helpToMarkdown(sub)
	}
}
