package org.wherry;

import android.content.Context;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;

/**
 * A compiled model's code and weights, which any number of threads and instances may share. Loading
 * one runs native code, so trust it as you would a library.
 */
public final class Module implements AutoCloseable {
    final Handle handle;

    private final File cacheFolder;
    private final String target;
    private final boolean mapped;
    private final List<Signature> methods;
    private final List<TensorInfo> states;

    Module(long module, File cacheFolder) {
        handle = new Handle("module", module, Native::releaseModule);
        this.cacheFolder = cacheFolder;
        synchronized (handle) {
            target = Native.text(Native.moduleTarget(module));
            mapped = Native.isMapped(module);
            List<Signature> all = new ArrayList<>();
            for (int index = 0; index < Native.methodCount(module); index++) {
                all.add(new Signature(module, index));
            }
            methods = Collections.unmodifiableList(all);
            states = TensorInfo.list(module, 0, Native.STATES);
        }
    }

    /** Maps the app's jniLibs/ABI/libNAME.so for this device's ABI, from where it lies. */
    public static Module loadLibrary(Context context, String name) throws IOException {
        return Apk.loadLibrary(context, Objects.requireNonNull(name));
    }

    /** Maps one of the app's assets from the APK, or reads it if it is compressed there. */
    public static Module loadAsset(Context context, String path) throws IOException {
        return Apk.loadAsset(context, Objects.requireNonNull(path));
    }

    /** Reads a file. What becomes of it afterwards does not matter. */
    public static Module load(File file) {
        return new Module(Native.loadPath(Native.cString(file.getPath()), false), null);
    }

    /** Reads a part of an open file, which stays the caller's to close. */
    public static Module load(int descriptor, long offset, long size) {
        return fromDescriptor(descriptor, offset, size, false);
    }

    /** Copies what it needs of the bytes. */
    public static Module load(byte[] bytes) {
        return new Module(Native.loadBytes(Objects.requireNonNull(bytes), null), null);
    }

    /**
     * Uses the weights where they lie in the file. It may be deleted or replaced by renaming, but
     * must not be written or shortened while the module or an instance of it is open.
     */
    public static Module map(File file) {
        return new Module(Native.loadPath(Native.cString(file.getPath()), true), null);
    }

    /** Likewise for a part of an open file, which the caller may then close. */
    public static Module map(int descriptor, long offset, long size) {
        return fromDescriptor(descriptor, offset, size, true);
    }

    /** What was given to {@code wherry compile -t}; of several, the best that loaded. */
    public String getTarget() {
        return target;
    }

    /** Whether the weights are the file's own pages, and not a copy. */
    public boolean isMapped() {
        return mapped;
    }

    public List<Signature> getMethods() {
        return methods;
    }

    /** Of the first method. */
    public List<TensorInfo> getInputs() {
        return methods.get(0).getInputs();
    }

    /** Of the first method. */
    public List<TensorInfo> getOutputs() {
        return methods.get(0).getOutputs();
    }

    public List<TensorInfo> getStates() {
        return states;
    }

    /** Of a language model. It serves until the module is closed. */
    public Tokenizer getTokenizer() {
        return new Tokenizer(handle);
    }

    /** Its instances and chats go on working, and its memory is freed with the last of them. */
    @Override
    public void close() {
        handle.close();
    }

    /** The pointer to a new instance, or to a new chat. */
    long create(Options options, boolean chat) {
        File cache = options.cacheFolder != null ? options.cacheFolder : cacheFolder;
        synchronized (handle) {
            return Native.create(handle.get(), Native.count("threads", options.threads),
                    Native.count("gpu", options.gpu), options.gpuIfFaster,
                    Native.cString(options.gpuLibrary), Native.cString(cache),
                    Native.cString(options.dspFolder),
                    chat ? Native.count("context", options.context) : -1);
        }
    }

    private static Module fromDescriptor(int descriptor, long offset, long size, boolean map) {
        if (offset < 0 || size < 0) {
            throw new IllegalArgumentException(
                    "a module cannot be " + size + " bytes at offset " + offset);
        }
        byte[] name = Native.cString("descriptor " + descriptor);
        return new Module(Native.loadDescriptor(descriptor, offset, size, name, map), null);
    }
}
