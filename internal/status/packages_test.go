package status

import (
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// A field that Summary.plus forgets would let one package hide another's trouble.
func TestEveryFieldOfTheSummaryIsSummedUp(t *testing.T) {
	for field := range reflect.TypeFor[Summary]().Fields() {
		if strings.HasSuffix(field.Name, "Revision") {
			continue
		}
		var troubled Summary
		switch value := reflect.ValueOf(&troubled).Elem().FieldByIndex(field.Index); value.Kind() {
		case reflect.Slice:
			value.Set(reflect.MakeSlice(field.Type, 1, 1))
		case reflect.String:
			value.SetString("x")
		case reflect.Bool:
			value.SetBool(true)
		case reflect.Int:
			value.SetInt(1)
		case reflect.Pointer:
			value.Set(reflect.New(field.Type.Elem()))
		default:
			value.Set(reflect.ValueOf(time.Unix(1, 0)))
		}
		for _, sum := range []Summary{troubled.plus(Summary{}), Summary{}.plus(troubled)} {
			if reflect.ValueOf(sum).FieldByIndex(field.Index).IsZero() {
				t.Errorf("Summary.plus loses %s", field.Name)
			}
		}
	}
}

func TestEveryPackageNameGivesItsOwnValidKey(t *testing.T) {
	keys := map[string]bool{}
	for _, name := range []string{"agent", "libc++", "libc+", "snap.k8s_b", strings.Repeat("a", 64), strings.Repeat("a", 65)} {
		key := annotationKey(name)
		if keys[key] || len(validation.IsQualifiedName(key)) > 0 {
			t.Errorf("%s has the key %s", name, key)
		}
		keys[key] = true
	}
}

func TestOnlyADaemonThatTriesToCheckTheMountsAndCannotNeedsAttention(t *testing.T) {
	const blind, checks, idle = `{"schema":1,"mountsError":"hidepid"}`, `{"schema":1,"mountsChecked":true}`, `{"schema":1}`
	for reports, want := range map[[2]string]string{{checks, blind}: "mounts not checked: hidepid", {checks, idle}: "", {idle, idle}: ""} {
		var node corev1.Node
		node.Annotations = map[string]string{packagePrefix + "a": reports[0], packagePrefix + "b": reports[1]}
		if row := newRow(&node, FleetQuery{}); strings.Join(row.Problems, "; ") != want || row.NeedsAttention != (want != "") {
			t.Errorf("%s: got %q, want %q", reports, row.Problems, want)
		}
	}
}

func TestNoReportHidesAnother(t *testing.T) {
	const well, conflict = `{"schema":1,"revision":"1"}`, `{"schema":1,"revision":"2","conflicts":["a.d/x"]}`
	for want, annotations := range map[string]map[string]string{
		"":                             {packagePrefix + "a": well, Annotation: `{"schema":1,"packages":["a","removed"],"conflictCount":1}`},
		"never reported":               {Annotation: `{"schema":1,"packages":["removed"]}`},
		"b: 1 conflict: a.d/x":         {packagePrefix + "a": well, packagePrefix + "b": conflict},
		"b: report of a later release": {packagePrefix + "a": well, packagePrefix + "b": `{"schema":2}`},
	} {
		row := newRow(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}}, FleetQuery{})
		if got := strings.Join(row.Problems, "; "); got != want || row.NeedsAttention != (want != "") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
