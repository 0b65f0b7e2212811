package doctor

import (
	"os"
	"testing"
)

func TestAListOfPodsNeedsANodeSelector(t *testing.T) {
	shipped, err := os.ReadFile("../../default-hooks/reconcile.d/10-pods-restart")
	if err != nil {
		t.Fatal(err)
	}
	for script, want := range map[string]uint{
		`kubectl get pods -A`:                                                 1,
		"\ufeff#!/bin/sh\r\nkubectl \\\r\n get po\r\n":                        2,
		`for p in $("$KUBECTL" -n kube-system get pod -o name); do :; done`:   1,
		`timeout 5 microk8s kubectl get svc,pods -l app=x >/dev/null`:         1,
		`"${SNAP}/microk8s-kubectl.wrapper" get pods -A`:                      1,
		`kubectl get pods --field-selector status.phase=Running`:              1,
		"# spec.nodeName\nkubectl get pods":                                   2,
		`echo "$(kubectl get pods)"`:                                          1,
		`"$SNAP/usr/bin/python3" "$SNAP/scripts/kill-host-pods.py" -- -A`:     1,
		`curl "$server/api/v1/pods?limit=5"`:                                  1,
		"kubectl get pods --field-selector spec.nodeName=a\nkubectl get pods": 2,

		"K=\"$SNAP/kubectl --kubeconfig=x\"\n$K get pods -A":    2,
		"k=(microk8s kubectl)\n\"${k[@]}\" get pods":            2,
		`kubectl -v 4 --as bob get pods`:                        1,
		`kubectl delete pods -n kube-system -l k8s-app=calico`:  1,
		`kubectl get --raw /api/v1/namespaces/kube-system/pods`: 1,

		string(shipped):                                 0,
		"K=kubectl\n$KIND get pods":                     0,
		`kubectl delete pod calico-node-x`:              0,
		`kubectl get --raw /api/v1/namespaces/a/pods/b`: 0,
		"kubectl get pods -A \\\n --field-selector \"spec.nodeName=$(hostname)\"": 0,
		"here=spec.nodeName=$NODE\nkubectl get pods --field-selector=\"${here}\"": 0,
		`kill-host-pods.py -- -A --field-selector spec.nodeName=a`:                0,
		`"$HOOK_SYNC" kill-host-pods -- -A`:                                       0,
		`kubectl get pod calico-node-x -n kube-system`:                            0,
		`kubectl get nodes`:                        0,
		`# kubectl get pods`:                       0,
		`echo run kubectl get pods`:                0,
		`log "try kubectl get pods"`:               0,
		`[ -x "$SNAP/scripts/kill-host-pods.py" ]`: 0,
		"cat <<EOF\nkubectl get pods\nEOF\n":       0,
		"#!/usr/bin/python3\nprint('pods')":        0,
	} {
		if got := unfilteredList([]byte(script), false); got != want {
			t.Errorf("line %d, want %d, in\n%s", got, want, script)
		}
	}
}
