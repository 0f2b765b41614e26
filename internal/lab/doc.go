// Package lab builds throw-away test hosts and sends measured traffic between
// them. It works on Linux, as root or inside a user namespace.
//
// A host is an anonymous network namespace held by a descriptor, and the
// programs started in it die with their parent, so not even a crash leaves
// anything behind. Hosts have documentation addresses and no link to the
// machine's own network.
//
//	row, err := lab.NewRow(0)
//	defer row.Close()
//	daemon, err := row.Router.StartDaemon(sluice, "--dev", lab.ToServer, "--rate", "20mbit")
//	result, err := row.TCP().Send(ctx, 1<<20)
//
// Tests get the same with less ceremony from package labtest.
package lab
