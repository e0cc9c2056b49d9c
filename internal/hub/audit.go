package hub

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

// RunningIn returns the admin's kubeconfig if a hub is running in a directory, and otherwise "".
func RunningIn(path string) string {
	if _, err := withStoppedHub(path, func(*dataDir) (bool, error) { return true, nil }); errors.Is(err, errInUse) {
		return filepath.Join(path, kubeconfigFile)
	}
	return ""
}

// VerifyLog checks the log of a hub that is not running. It changes nothing, not even the format.
func VerifyLog(ctx context.Context, path string) (v1alpha1.Audit, error) {
	return withStoppedHub(path, func(d *dataDir) (v1alpha1.Audit, error) {
		if err := d.loadStore(ctx, func(key []byte) (*store.Store, error) { return store.Inspect(ctx, d.log, key) }); err != nil {
			return v1alpha1.Audit{}, err
		}
		return d.verify(ctx)
	})
}

// RebuildLog repairs the projections of a hub that is not running.
func RebuildLog(ctx context.Context, path string) (v1alpha1.Rebuilt, error) {
	return withStoppedHub(path, func(d *dataDir) (v1alpha1.Rebuilt, error) {
		if err := d.loadStore(ctx, func(key []byte) (*store.Store, error) { return store.Open(ctx, d.log, key, "") }); err != nil {
			return v1alpha1.Rebuilt{}, err
		}
		repaired, err := d.store.Rebuild(ctx, store.Request{Actor: "hub:rebuild"})
		return v1alpha1.Rebuilt{Repaired: repaired}, err
	})
}

// withStoppedHub makes no hub where there is none.
func withStoppedHub[T any](path string, use func(*dataDir) (T, error)) (result T, err error) {
	if _, err := os.Stat(filepath.Join(path, logFile)); err != nil {
		return result, fmt.Errorf("--data-dir holds no hub: %w", err)
	}
	d, err := lockDataDir(path)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, d.close()) }()
	return use(d)
}

// verify goes on past a fault in the database's structure, since the events may say more.
func (d *dataDir) verify(ctx context.Context) (v1alpha1.Audit, error) {
	broken := d.log.CheckStructure(ctx)
	audit, err := d.store.Verify(ctx)
	if err != nil {
		return audit, errors.Join(broken, err)
	}
	if broken != nil {
		audit.Damage.Count, audit.Damage.First = audit.Damage.Count+1, append(audit.Damage.First, broken.Error())
	}
	return audit, nil
}
