// Command demo tells hook-sync's story in five parts, against a real API server
// in a scratch folder. It checks each step, and fails if hook-sync does not do as
// the story says.
//
//	demo BINARY
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/hook-sync/hook-sync/test/container"
	"github.com/hook-sync/hook-sync/test/lab"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run() error {
	if len(os.Args) != 2 {
		return errors.New(`it takes the path of the binary; run "make demo"`)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	var noContainers error
	if !container.OnOwnHost() {
		noContainers = container.Available(ctx)
		if noContainers == nil {
			return runOnOwnHost(ctx)
		}
	}
	binary, err := filepath.Abs(os.Args[1])
	if err != nil {
		return err
	}
	fmt.Println("Starting etcd and an API server on loopback. The demo itself plays the")
	fmt.Println("kubelets and the DaemonSets, and each node is a scratch folder.")
	cluster, err := lab.Start(ctx, lab.Options{NoControllers: true})
	if err != nil {
		return err
	}
	defer cluster.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	d := &demo{ctx: ctx, binary: binary, lab: cluster}

	d.part("An edit survives an overwrite", d.editSurvives)
	d.part("A conflict is resolved once for three nodes", d.conflictIsResolvedOnce)
	d.part("A stale mount is found and fixed", func() {
		if noContainers != nil {
			d.say("This part is skipped: %v.", noContainers)
			return
		}
		d.staleMountIsFixed()
	})
	d.part("A control-plane node obeys a pause", d.controlPlaneObeysAPause)
	d.part("A bad upgrade stops at one node", d.badUpgradeStops)
	return d.err
}

// runOnOwnHost starts the demo again, in namespaces where it may mount things.
func runOnOwnHost(ctx context.Context) error {
	cmd := container.HostCommand(context.WithoutCancel(ctx), os.Args[1]) // It gets Ctrl-C too, and cleans up.
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	err := cmd.Run()
	if _, ran := errors.AsType[*exec.ExitError](err); ran {
		return errors.New("it did not reach its end")
	}
	return err
}
