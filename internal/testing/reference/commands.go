package reference

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// commandsPage lists the programs' commands, and then has the help of each.
func commandsPage(programs ...*cobra.Command) (string, error) {
	p := &page{}
	p.table(flagRows(p, programs[0], programs[0].PersistentFlags()), "Flag of every command", "Default", "Meaning")
	var index [][]string
	commands := leaves(programs)
	for _, cmd := range commands {
		index = append(index, []string{link(cmd.CommandPath()), p.described(cmd.CommandPath(), cmd.Short)})
	}
	p.table(index, "Command", "What it does")
	for _, cmd := range commands {
		p.block("## %s", cmd.CommandPath())
		if strings.Contains(cmd.Use, " ") {
			p.block("`%s %s`", cmd.Parent().CommandPath(), cmd.Use)
		}
		p.block("%s", cmp.Or(cmd.Long, cmd.Short+"."))
		if cmd.Example != "" {
			p.block("```sh%s\n```", strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n"))
		}
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		flags.AddFlagSet(cmd.LocalFlags())
		if cmd.Parent().HasParent() {
			flags.AddFlagSet(cmd.Parent().PersistentFlags())
		}
		p.table(flagRows(p, cmd, flags), "Flag", "Default", "Meaning")
	}
	return p.done()
}

// leaves returns the commands that do something, among and below these.
func leaves(commands []*cobra.Command) (found []*cobra.Command) {
	for _, cmd := range commands {
		if cmd.Runnable() && !cmd.Hidden {
			found = append(found, cmd)
		}
		found = append(found, leaves(cmd.Commands())...)
	}
	return found
}

func flagRows(p *page, cmd *cobra.Command, flags *pflag.FlagSet) (rows [][]string) {
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		argument, usage := pflag.UnquoteUsage(f)
		name, preset := code(oneLine("--"+f.Name+" "+argument)), code(f.DefValue)
		if f.Shorthand != "" {
			name += ", " + code("-"+f.Shorthand)
		}
		if slices.Contains([]string{"false", "0", "0s", "[]"}, f.DefValue) {
			preset = ""
		}
		rows = append(rows, []string{name, preset, p.described(cmd.CommandPath()+" --"+f.Name, usage)})
	})
	return rows
}
