package hub

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

// RunningIn returns the admin's kubeconfig if a hub is running in a directory, and otherwise "".
func RunningIn(path string) string {
	d, err := lockExisting(Storage{DataDir: path})
	if err == nil {
		_ = d.close()
	} else if errors.Is(err, errInUse) {
		return filepath.Join(path, kubeconfigFile)
	}
	return ""
}

// VerifyLog checks the log of a hub that is not running. It changes nothing, not even the format.
func VerifyLog(ctx context.Context, storage Storage) (v1alpha1.Audit, error) {
	return withStoppedHub(ctx, storage, func(d *dataDir, key []byte) (v1alpha1.Audit, error) {
		if err := d.setStore(store.Inspect(ctx, d.log, key)); err != nil {
			return v1alpha1.Audit{}, err
		}
		return d.verify(ctx)
	})
}

// RebuildLog repairs the projections of a hub that is not running.
func RebuildLog(ctx context.Context, storage Storage) (v1alpha1.Rebuilt, error) {
	return withStoppedHub(ctx, storage, func(d *dataDir, key []byte) (v1alpha1.Rebuilt, error) {
		if err := d.setStore(store.Open(ctx, d.log, key, "")); err != nil {
			return v1alpha1.Rebuilt{}, err
		}
		repaired, err := d.store.Rebuild(ctx, store.Request{Actor: "hub:rebuild"})
		return v1alpha1.Rebuilt{Repaired: repaired}, err
	})
}

// EraseFromLog erases the old values of a Secret from the log of a hub that is not running.
func EraseFromLog(ctx context.Context, storage Storage, want v1alpha1.Erase, dryRun bool) (v1alpha1.Erased, error) {
	return withStoppedHub(ctx, storage, func(d *dataDir, key []byte) (v1alpha1.Erased, error) {
		if err := d.setStore(store.Open(ctx, d.log, key, "")); err != nil {
			return v1alpha1.Erased{}, err
		}
		return d.store.Erase(ctx, store.Request{Actor: "hub:erase", DryRun: dryRun}, want)
	})
}

// withStoppedHub makes no hub where there is none.
func withStoppedHub[T any](ctx context.Context, storage Storage, use func(d *dataDir, key []byte) (T, error)) (result T, err error) {
	d, err := lockExisting(storage)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, d.close()) }()
	key, err := d.openLog(ctx, false, slog.New(slog.DiscardHandler))
	if err != nil {
		return result, err
	}
	return use(d, key)
}

func lockExisting(storage Storage) (*dataDir, error) {
	if err := storage.check(); err != nil {
		return nil, err
	}
	if storage.DatabaseURL == "" && !exists(filepath.Join(storage.DataDir, databaseFile)) {
		if _, err := os.Stat(filepath.Join(storage.DataDir, logFile)); err != nil {
			return nil, fmt.Errorf("--data-dir holds no hub: %w", err)
		}
	}
	return lockDataDir(storage)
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
