// Command demo plays one snap refresh against a real API server, in a scratch
// folder. It checks each step, and fails if hook-sync does not do as it says.
//
//	demo BINARY DEFAULT_HOOKS
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/kube"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", filepath.Base(os.Args[0]), err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	if filepath.Base(os.Args[0]) == listPodsProgram {
		return listEveryPod(ctx, os.Getenv("SNAP_DATA"))
	}
	if len(os.Args) != 3 {
		return errors.New(`it takes the binary and the default hooks; run "make demo"`)
	}
	s, err := newStage(ctx, os.Args[1], os.Args[2])
	if err != nil {
		return err
	}
	defer s.lab.Close()
	for _, scene := range []func(context.Context) error{s.install, s.oldHookFails, s.operatorEdits, s.dryRun, s.refresh, s.outcome} {
		if err := scene(ctx); err != nil {
			return err
		}
	}
	return nil
}

// listPodsProgram is the name by which the old revision's hook calls us in
// place of "kubectl get pods -A", which this machine may lack.
const listPodsProgram = "list-pods"

func listEveryPod(ctx context.Context, snapData string) error {
	credentials, err := kube.FindCredentials(context.Background(), kube.Options{
		Kubeconfig: kube.Choice{Value: filepath.Join(snapData, kubeletConfig), Source: "$SNAP_DATA"},
	})
	if err != nil {
		return err
	}
	client, err := kube.Connect(credentials)
	if err != nil {
		return err
	}
	_, err = client.ListPods(ctx, kube.PodQuery{AllNodes: true}, func() {}, func(p *corev1.Pod) { fmt.Println(p.Name) })
	return err
}
