package org.wherry.example;

import android.app.Activity;
import android.os.Bundle;
import android.widget.TextView;

/** Shows which digit the model sees in a small drawing. */
public final class MainActivity extends Activity {
    @Override
    protected void onCreate(Bundle state) {
        super.onCreate(state);
        TextView view = new TextView(this);
        setContentView(view);
        String module = getApplicationInfo().nativeLibraryDir + "/libdigits.so";
        new Thread(() -> {
            String answer = Digits.read(module);
            runOnUiThread(() -> view.setText(answer));
        }).start();
    }
}
