package process

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const choices = "spokewire.io/choices"

// Suggest has the shell complete a flag with these values.
func Suggest[T ~string](flags *pflag.FlagSet, name string, values ...T) {
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = string(value)
	}
	cobra.CheckErr(flags.SetAnnotation(name, choices, words))
}

// completeFlags offers files only for a flag whose help calls its value one.
func completeFlags(cmd *cobra.Command) {
	if cmd.ValidArgsFunction == nil && !cmd.HasSubCommands() {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		directive := cobra.ShellCompDirectiveNoFileComp
		switch value, _ := pflag.UnquoteUsage(flag); value {
		case "file":
			directive = cobra.ShellCompDirectiveDefault
		case "directory":
			directive = cobra.ShellCompDirectiveFilterDirs
		}
		if _, has := cmd.GetFlagCompletionFunc(flag.Name); !has {
			cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(flag.Annotations[choices], directive)))
		}
	})
}
