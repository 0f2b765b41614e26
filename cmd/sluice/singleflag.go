package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// singleValue is a flag that names one thing. Whoever gives two of them wants
// both, unlike with a setting, where the last is meant to win.
type singleValue struct {
	last    string
	earlier []string
}

func (v *singleValue) String() string { return v.last }
func (*singleValue) Type() string     { return "string" }

func (v *singleValue) Set(text string) error {
	v.earlier = slices.DeleteFunc(append(v.earlier, v.last), func(other string) bool { return other == "" || other == text })
	v.last = text
	return nil
}

// addressValue is a flag that names one IPv4 address, one IPv6 address, or one of each.
type addressValue struct{ ipv4, ipv6 singleValue }

func (v *addressValue) String() string { return strings.Trim(v.ipv4.last+","+v.ipv6.last, ",") }
func (*addressValue) Type() string     { return "string" }

func (v *addressValue) Set(text string) error {
	if strings.Contains(text, ":") {
		return v.ipv6.Set(text)
	}
	return v.ipv4.Set(text)
}

// addSingleFlag adds a flag that draws a warning when it is given twice.
func addSingleFlag(cmd *cobra.Command, name, usage string) {
	cmd.Flags().Var(new(singleValue), name, usage)
	cmd.PreRun = func(cmd *cobra.Command, _ []string) { printWarnings(cmd, ignoredValues(cmd.Flags())) }
}

func ignoredValues(flags *pflag.FlagSet) (warnings []string) {
	flags.Visit(func(flag *pflag.Flag) {
		var values []*singleValue
		switch v := flag.Value.(type) {
		case *singleValue:
			values = append(values, v)
		case *addressValue:
			values = append(values, &v.ipv4, &v.ipv6)
		}
		for _, v := range values {
			for _, ignored := range v.earlier {
				warnings = append(warnings, fmt.Sprintf("--%s %s is ignored, because --%[1]s takes one value and the last is %[3]s", flag.Name, ignored, v.last))
			}
		}
	})
	return warnings
}

// listValue is a flag that repeats, and reads as a file's list does.
type listValue []string

func (v *listValue) String() string { return strings.Join(*v, ", ") }

func (*listValue) Type() string { return "string" }

func (v *listValue) Set(text string) error {
	*v = append(*v, text)
	return nil
}
