//! Learns to tell three interleaved spirals apart, and checks itself on points between those it saw.

use std::error::Error;
use std::f32::consts::TAU;

const ARMS: usize = 3;
const POINTS_PER_ARM: usize = 100;
const STEPS: usize = 1500;

/// Points, (count, 2), and their arms. `offset` moves each along its arm by that part of a spacing.
fn spirals(offset: f32) -> (Vec<f32>, Vec<u8>) {
    let (mut points, mut arms) = (Vec::new(), Vec::new());
    for arm in 0..ARMS {
        for i in 0..POINTS_PER_ARM {
            let radius = 0.1 + (i as f32 + offset) / POINTS_PER_ARM as f32;
            let angle = TAU * (1.5 * radius + arm as f32 / ARMS as f32);
            points.extend([radius * angle.cos(), radius * angle.sin()]);
            arms.push(arm as u8);
        }
    }
    (points, arms)
}

fn main() -> Result<(), Box<dyn Error>> {
    let ctx = gdnn::Context::new(1)?;
    let layers =
        [ctx.dense(2, 64)?, ctx.relu()?, ctx.dense(64, 64)?, ctx.relu()?, ctx.dense(64, ARMS as i64)?];
    let model = ctx.sequential(&layers)?;
    let (mut net, loss, mut adam) = (ctx.net(&model)?, ctx.cross_entropy()?, ctx.adam(&model, 0.01)?);

    let count = (ARMS * POINTS_PER_ARM) as i64;
    let (points, arms) = spirals(0.0);
    let (x, labels) = (ctx.view(&points, &[count, 2])?, ctx.view(&arms, &[count])?);
    for step in 0..STEPS {
        adam.set_learning_rate(0.01 * (1.0 - step as f64 / STEPS as f64))?;
        let value = net.train_step(&loss, &mut adam, &x, &labels)?;
        if step % 500 == 0 {
            println!("step {step:4}  loss {value:.4}");
        }
    }

    let (points, arms) = spirals(0.5);
    let logits = net.predict(&ctx.view(&points, &[count, 2])?)?;
    let is_right = |(row, arm): &(&[f32], u8)| row.iter().all(|logit| *logit <= row[*arm as usize]);
    let accuracy = 100.0 * logits.chunks(ARMS).zip(arms).filter(is_right).count() as f64 / count as f64;
    println!("test accuracy: {accuracy:.1}%");
    if accuracy < 97.0 {
        return Err("the spirals were not learnt".into());
    }
    Ok(())
}
