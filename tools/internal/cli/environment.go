package cli

import (
	"encoding/csv"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Every flag has a variable that names its command too, as GFS_UP_DIR does. Only
// some also have a short one, such as GFS_DIR, since that reaches every program in
// the shell: a mount's GFS_READ_ONLY must not change what gfsctl keys issue makes.
const (
	prefix     = "GFS_"
	shortNames = "gfs-short-names" // An annotation of a flag or a command.
	noNames    = "gfs-no-names"    // An annotation of a command.
	longName   = "gfs-long-name"   // An annotation of a flag.
)

// OwnShortNames lets all of a command's flags come from short variables. A
// program's top command has that anyway, and passes it on with its persistent flags.
func OwnShortNames(cmd *cobra.Command) { annotate(cmd, shortNames) }

// ShareShortName lets a flag that means the same everywhere come from its short
// variable. It does nothing if the command has no such flag.
func ShareShortName(cmd *cobra.Command, flag string) {
	_ = cmd.Flags().SetAnnotation(flag, shortNames, nil)
}

// LongNameOnly keeps flags from their short variables, which scripts may use for something else.
func LongNameOnly(cmd *cobra.Command, flags ...string) {
	for _, flag := range flags {
		_ = cmd.Flags().SetAnnotation(flag, longName, nil) // It fails only if there is no such flag.
	}
}

// IgnoreInherited keeps the environment away from the flags that a command inherits.
func IgnoreInherited(cmd *cobra.Command) { annotate(cmd, noNames) }

func annotate(cmd *cobra.Command, key string) {
	if cmd.Annotations == nil {
		cmd.Annotations = map[string]string{}
	}
	cmd.Annotations[key] = "true"
}

func variable(words ...string) string {
	return prefix + strings.ToUpper(strings.ReplaceAll(strings.Join(words, "_"), "-", "_"))
}

// variables returns those that can set a flag, the strongest first.
func variables(cmd *cobra.Command, flag *pflag.Flag) []string {
	inherited := cmd.InheritedFlags().Lookup(flag.Name) == flag
	if flag.Name == "help" || flag.Name == "version" || inherited && cmd.Annotations[noNames] != "" {
		return nil
	}
	words := strings.Fields(cmd.CommandPath())
	if cmd.HasParent() {
		words = words[1:]
	}
	names := []string{variable(append(words, flag.Name)...)}
	if _, only := flag.Annotations[longName]; only {
		return names
	}
	if _, shared := flag.Annotations[shortNames]; shared || inherited || !cmd.HasParent() || cmd.Annotations[shortNames] != "" {
		names = append(names, variable(flag.Name))
	}
	return names
}

// readEnvironment sets the flags that the command line left out. An empty variable
// counts as none.
func readEnvironment(cmd *cobra.Command) (err error) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		for _, name := range variables(cmd, flag) {
			if text := os.Getenv(name); text != "" && !flag.Changed && err == nil {
				if err = set(cmd.Flags(), flag, text); err != nil {
					err = fmt.Errorf("%s: %w", name, err)
				}
			}
		}
	})
	return err
}

func set(flags *pflag.FlagSet, flag *pflag.Flag, text string) error {
	values := []string{text}
	if flag.Value.Type() == "stringArray" { // A variable cannot be repeated, as the flag can.
		list := csv.NewReader(strings.NewReader(text))
		list.LazyQuotes = true
		rows, err := list.ReadAll()
		if values = slices.Concat(rows...); err != nil || slices.Contains(values, "") {
			return fmt.Errorf("%q is not a list; put one comma between values, and double quotes around one that has a comma", text)
		}
	}
	for _, value := range values {
		if err := flags.Set(flag.Name, value); err != nil {
			return err
		}
	}
	return nil
}

// ForgetEnvironment unsets the variables, all but those for logs, so that a child
// process goes by its command line alone.
func ForgetEnvironment() {
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, prefix) && !strings.HasPrefix(name, prefix+"LOG_") {
			_ = os.Unsetenv(name)
		}
	}
}

const environmentHeading = "Environment, for flags that are left out:"

// shortestVariables returns the shortest variable of each flag that a command's help shows.
func shortestVariables(cmd *cobra.Command) (shortest []string) {
	cmd.InheritedFlags() // Merges them into Flags.
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if names := variables(cmd, flag); len(names) > 0 && !flag.Hidden {
			shortest = append(shortest, names[len(names)-1])
		}
	})
	return shortest
}

// environmentHelp lists a command's variables for its help.
func environmentHelp(cmd *cobra.Command) string {
	var text, line string
	for _, name := range shortestVariables(cmd) {
		if len(line)+len(name) > 80 {
			text, line = text+" "+line+"\n", ""
		}
		line += " " + name
	}
	if line == "" {
		return ""
	}
	return "\n" + environmentHeading + "\n" + text + " " + line + "\n"
}

func init() { cobra.AddTemplateFunc("environment", environmentHelp) }
