// Package raftlog is a replicated log of opaque commands, on hashicorp/raft and
// raft-boltdb. Every master applies the same commands to its Machine in the same
// order, each only once it is on the disks of a majority.
//
// # Forming a cluster
//
// Masters start in any order, but a new cluster forms only once all of them are
// up and empty. A majority is not enough: two wiped masters of three cannot tell
// a first start from a survivor that is out of reach, and would serve an empty
// cluster in its place. From then on a majority suffices. The cluster's id is
// made of a random name from each founder, and opens every connection. A
// master that is given Config.Join founds nothing, and neither does one that a
// cluster calls as its member.
//
// # Changing the set
//
// The set of masters is in the log, and changes by one at a time. A master
// without a log is invited, gets the log, and is promoted once it has caught up.
// A change is refused unless a majority of the new set is fit. The leader hands
// over before it is removed. A removed master hears of that from the others'
// greetings, records it and fails; until then it wins no vote, as its log is
// behind. A master's address is its name, which only a lone one may change.
//
// # Epochs
//
// Seed starts a cluster again from a checkpoint, in a higher epoch. Its terms
// are above all earlier ones. Masters of different epochs do not talk, and the
// older fails when it learns of the newer.
//
// # Losing a directory
//
// A wiped master has forgotten its votes and what it acknowledged. It takes no
// part until it has heard from enough intact masters to overlap every majority,
// and does not vote until its log is as recent as theirs. If a majority is
// wiped, the cluster waits for an operator, as the rest may lack the last
// commands: see Replay.
//
// # Reading
//
// A master that hears from a leader, or starts, helps to elect nobody for
// 400 ms. The leader counts on that for 350 ms from when it sent the message.
// So Confirm needs clocks that run at about the same rate, and a leader's clocks
// must count the time for which its machine is suspended: see package leaseclock.
// No timeout of an election plays a part in that, and Propose needs no clock.
//
// # Slow disks
//
// Heartbeats wait for no disk, and a candidate waits for as long as it or a voter
// is writing. So syncs of up to a second cost time, but no leader.
//
// # Levels
//
// A Leveled Machine has versions. Each master records the level that a program must
// know to open its directory or talk to it: at first the newest that all founders
// knew, and later what Term.RequireLevel asks for.
//
// # Full disks
//
// The log keeps some space allocated ahead, for elections. A leader that cannot
// renew this reserve gives way if a majority has room. If none has, it goes on
// serving reads and refuses commands. A write that finds no space all the same
// waits for some. A leader also gives way when a write hangs for ten seconds. Any
// other disk error stops the log: see Log.Failed.
//
// # The library
//
// Only Raft's main loop changes a term, a vote or a state. library_test.go lists
// what this package assumes of the library's insides, with a test for each.
//
// # Concurrency
//
// All methods are safe for concurrent use. None of its mutexes is held while
// another is taken. The Machine's methods are called one at a time.
package raftlog
