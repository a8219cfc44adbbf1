package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs/health"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
)

// member is a master, as the leader sees it.
type member struct {
	Address string `json:"address"`
	Role    string `json:"role"`    // leader, voter or joining.
	Trouble string `json:"trouble"` // Empty if the cluster can count on it.
}

func masterCommand() *cobra.Command {
	return group(&cobra.Command{
		Use:   "master",
		Short: "List, add and remove masters, and move the lead",
		Long: `List, add and remove masters, and move the lead, while the cluster serves. Mounts and
chunkservers follow by themselves. Each command ends by listing the masters.`,
	}, reporting(&cobra.Command{
		Use:     "list",
		Short:   "List the masters, and whether each can be counted on",
		Example: "  gfsctl master list",
		Args:    cobra.NoArgs,
		RunE:    withAdmin(listMasters),
	}), reporting(&cobra.Command{
		Use:   "add ADDRESS",
		Short: "Add a master that was started with --join",
		Long: `Add the master at ADDRESS, which was started with an empty directory and --join. It gets
its vote once it has caught up and the chunkservers have reported to it. The command
waits for that, and can be run again if it is interrupted.`,
		Example: "  gfsctl master add 127.0.0.1:7304",
		Args:    cobra.ExactArgs(1),
		RunE:    withAdmin(addMaster),
	}), reporting(&cobra.Command{
		Use:   "remove ADDRESS",
		Short: "Remove a master, running or not",
		Long: `Remove the master at ADDRESS, unless too few of the rest are fit to be a majority. If it
leads, it hands over first. Its process exits, and its directory serves no more.`,
		Example: "  gfsctl master remove 127.0.0.1:7301",
		Args:    cobra.ExactArgs(1),
		RunE:    withAdmin(removeMaster),
	}), reporting(&cobra.Command{
		Use:     "transfer ADDRESS",
		Short:   "Make a master the leader",
		Long:    "Make the master at ADDRESS the leader. Clients pause for about half a second.",
		Example: "  gfsctl master transfer 127.0.0.1:7302",
		Args:    cobra.ExactArgs(1),
		RunE: withAdmin(func(cmd *cobra.Command, admin *adminClient, addresses []string) error {
			return changeMasters(cmd, admin, wire.AdminClient.TransferLead, addresses[0])
		}),
	}))
}

func changeMasters(cmd *cobra.Command, admin *adminClient, method adminMethod, address string) error {
	if _, err := admin.call(cmd.Context(), method, address); err != nil {
		return err
	}
	return listMasters(cmd, admin, nil)
}

// addMaster adds a master by the address that it has for itself, which the cluster
// does not know yet. If the master does not answer, the leader says so.
func addMaster(cmd *cobra.Command, admin *adminClient, addresses []string) error {
	view, _ := health.AskOne(cmd.Context(), admin.network, addresses[0])
	address, err := transport.MatchAddress(cmd.Context(), addresses[0], []string{cmp.Or(view.GetAddress(), addresses[0])})
	if err != nil {
		return err
	}
	return changeMasters(cmd, admin, wire.AdminClient.AddMaster, address)
}

func removeMaster(cmd *cobra.Command, admin *adminClient, addresses []string) error {
	ctx, tried := cmd.Context(), false
	err := admin.onLeader(ctx, func(client wire.AdminClient) error {
		if tried { // That try may have worked, though its leader could not say so.
			list, err := client.ListMasters(ctx, &wire.AdminRequest{})
			if err = cmp.Or(err, list.GetFailure().Err()); err != nil ||
				!slices.ContainsFunc(list.Masters, func(m *wire.AdminReply_Master) bool { return m.Address == addresses[0] }) {
				return err
			}
		}
		tried = true
		reply, err := client.RemoveMaster(ctx, &wire.AdminRequest{Addresses: addresses})
		return cmp.Or(err, reply.GetFailure().Err())
	})
	if err != nil {
		return err
	}
	return listMasters(cmd, admin, nil)
}

func listMasters(cmd *cobra.Command, admin *adminClient, _ []string) error {
	reply, err := admin.call(cmd.Context(), wire.AdminClient.ListMasters)
	if err != nil {
		return err
	}
	var members []member
	for _, m := range reply.Masters {
		members = append(members, member{m.Address, m.Role, m.Trouble})
	}
	return reportTable(cmd, members, "MASTER\tROLE\tSTATE", func(m member) string {
		return fmt.Sprintf("%s\t%s\t%s", m.Address, m.Role, cmp.Or(m.Trouble, "ok"))
	})
}
