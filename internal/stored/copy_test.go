package stored

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

type counter struct {
	Header
	N int
}

func TestAPairSeesWhatAnotherProcessHasWritten(t *testing.T) {
	file := filepath.Join(t.TempDir(), "counter.json")
	ours, theirs := Pair[counter, *counter]{File: file}, Pair[counter, *counter]{File: file}
	for n := range 3 {
		if err := theirs.Write(&counter{N: n}); err != nil {
			t.Fatal(err)
		}
		for range 2 {
			if got, lost, err := ours.Read(); errors.Join(lost, err) != nil || got.N != n {
				t.Fatalf("want %d: %+v, %v, %v", n, got, lost, err)
			}
		}
	}
}

func TestAPairSetsAnEmptyFileAside(t *testing.T) {
	pair := Pair[counter, *counter]{File: filepath.Join(t.TempDir(), "counter.json")}
	if err := os.WriteFile(pair.File, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	if got, _, err := pair.Read(); got != nil || !errors.Is(err, ErrDamaged) {
		t.Errorf("%+v, %v", got, err)
	}
	if err := pair.Write(&counter{N: 1}); err != nil {
		t.Fatal(err)
	}
	if aside, _ := filepath.Glob(pair.File + ".damaged-*"); len(aside) != 1 {
		t.Errorf("set aside: %q", aside)
	}
}
